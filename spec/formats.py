"""The formats and the kinds, as data. Every constant is derived."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from gradlaw.spec.errors import BadCase, BadRequest, unknown


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """A binary floating-point format: a sign, a biased exponent and a fraction."""

    name: str
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True
    is_float: ClassVar[bool] = True
    is_for_storage: ClassVar[bool] = False

    bits: int = field(init=False)
    precision: int = field(init=False)
    bias: int = field(init=False)
    min_exponent: int = field(init=False)
    """The smallest normal number is 2 to this power."""
    max_exponent: int = field(init=False)
    """The largest finite number is below 2 to this power plus one."""
    quantum_exponent: int = field(init=False)
    """The smallest subnormal number is 2 to this power."""
    sign_bit: int = field(init=False)
    magnitude_mask: int = field(init=False)
    one: int = field(init=False)
    overflow: int = field(init=False)
    """The word after the largest finite one: infinity, or NaN where there is no infinity."""
    largest: int = field(init=False)
    nan: int = field(init=False)
    """The NaN that stands for every NaN that arithmetic produces."""

    def __post_init__(self) -> None:
        # Fields, because the reference reads them for every element, and properties are slower.
        derive = partial(object.__setattr__, self)
        derive("bits", 1 + self.exponent_bits + self.fraction_bits)
        derive("precision", self.fraction_bits + 1)
        derive("bias", (1 << (self.exponent_bits - 1)) - 1)
        derive("min_exponent", 1 - self.bias)
        derive("quantum_exponent", self.min_exponent - self.fraction_bits)
        derive("sign_bit", 1 << (self.bits - 1))
        derive("magnitude_mask", self.sign_bit - 1)
        derive("one", self.bias << self.fraction_bits)
        top_exponent = ((1 << self.exponent_bits) - 1) << self.fraction_bits
        derive("overflow", top_exponent if self.has_infinity else self.magnitude_mask)
        derive("largest", self.overflow - 1)
        derive("max_exponent", (self.largest >> self.fraction_bits) - self.bias)
        derive("nan", self.overflow | (1 << self.fraction_bits) // 2)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        # Pickled by name, so that formats can be compared by identity in every process.
        return self.name

    @property
    def accumulator(self) -> "Format":
        """The format in which sums of this format are taken."""
        return self if self.bits >= float32.bits else float32

    def is_nan(self, word: int) -> bool:
        magnitude = word & self.magnitude_mask
        return magnitude > self.overflow or magnitude == self.nan

    def is_infinite(self, word: int) -> bool:
        return self.has_infinity and word & self.magnitude_mask == self.overflow

    def is_finite(self, word: int) -> bool:
        return word & self.magnitude_mask < self.overflow

    def is_zero(self, word: int) -> bool:
        return not word & self.magnitude_mask

    def is_negative(self, word: int) -> bool:
        return word >= self.sign_bit

    def ordinal(self, word: int) -> int:
        """The word's place on the number line. Both zeros are at 0, and neighbours differ by 1."""
        return self.sign_bit - word if word >= self.sign_bit else word

    def ulps_apart(self, a: int, b: int) -> int:
        """How many words lie from one to the other. It is 0 unless both are finite."""
        return abs(self.ordinal(a) - self.ordinal(b)) * (self.is_finite(a) and self.is_finite(b))

    def hex(self, word: int) -> str:
        return f"0x{word:0{self.bits // 4}x}"


class Discrete(Format):
    """A kind: whole numbers in two's complement, or truth values. Each word is finite."""

    is_float = False

    def __init__(self, name: str, bits: int, largest: int) -> None:
        digits, no_word = largest.bit_length(), 1 << bits
        vars(self).update(name=name, bits=bits, largest=largest, one=1, sign_bit=no_word // 2)
        # So that what reads the fields of any format finds no NaN and a spacing of 1.
        vars(self).update(magnitude_mask=no_word - 1, overflow=no_word, nan=no_word)
        vars(self).update(precision=digits, fraction_bits=digits, max_exponent=digits - 1)
        vars(self).update(exponent_bits=0, bias=0, min_exponent=0, quantum_exponent=0)

    def __reduce__(self) -> str:
        return "boolean" if self is boolean else self.name

    @property
    def accumulator(self) -> Format:
        return self

    def ordinal(self, word: int) -> int:
        """The word's value."""
        return word - 2 * (word & self.sign_bit)


class StorageFormat(Format):
    """A format with no arithmetic of its own, and no infinity. Each word takes a byte."""

    is_for_storage = True

    def __init__(self, name: str, exponent_bits: int, fraction_bits: int) -> None:
        super().__init__(name, exponent_bits, fraction_bits, has_infinity=False)
        vars(self).update(bits=8, overflow=self.sign_bit, largest=self.magnitude_mask, nan=0)
        vars(self).update(max_exponent=(1 << exponent_bits) - 1 - self.bias)

    @property
    def has_nan(self) -> bool:
        return self.nan != 0

    def is_nan(self, word: int) -> bool:
        return self.has_nan and word == self.nan

    def is_finite(self, word: int) -> bool:
        return not self.is_nan(word)

    def is_zero(self, word: int) -> bool:
        return super().is_zero(word) and not self.is_nan(word)

    def signed(self, negative: bool, magnitude: int) -> int:
        """The word for a rounded result. `magnitude` counts the numbers from zero up to it."""
        return min(magnitude, self.largest) | self.sign_bit * negative


class UnsignedZero(StorageFormat):
    """AMD's: the word of -0.0 is the only NaN, and the bias is one higher."""

    def __init__(self, name: str, exponent_bits: int, fraction_bits: int) -> None:
        super().__init__(name, exponent_bits, fraction_bits)
        lowered = ("min_exponent", "max_exponent", "quantum_exponent")
        vars(self).update({name: getattr(self, name) - 1 for name in lowered}, bias=self.bias + 1)
        vars(self).update(one=self.bias << fraction_bits, nan=self.sign_bit)

    def signed(self, negative: bool, magnitude: int) -> int:
        return (
            self.nan
            if magnitude > self.largest
            else magnitude and super().signed(negative, magnitude)
        )


class PowersOfTwo(StorageFormat):
    """The word w is 2^(w - 127), and the last word is NaN. There is no sign and no zero."""

    def __init__(self, name: str) -> None:
        super().__init__(name, exponent_bits=8, fraction_bits=0)
        vars(self).update(min_exponent=-self.bias, quantum_exponent=-self.bias)
        vars(self).update(max_exponent=self.bias, largest=2 * self.bias)
        vars(self).update(overflow=self.magnitude_mask, nan=self.magnitude_mask)

    def is_zero(self, word: int) -> bool:
        return False

    def signed(self, negative: bool, magnitude: int) -> int:
        return self.nan if negative else min(max(magnitude - 1, 0), self.nan)


float64 = Format("float64", exponent_bits=11, fraction_bits=52)
float32 = Format("float32", exponent_bits=8, fraction_bits=23)
bfloat16 = Format("bfloat16", exponent_bits=8, fraction_bits=7)
float16 = Format("float16", exponent_bits=5, fraction_bits=10)
float8_e5m2 = Format("float8_e5m2", exponent_bits=5, fraction_bits=2)
float8_e4m3fn = Format("float8_e4m3fn", exponent_bits=4, fraction_bits=3, has_infinity=False)

FORMATS = {
    dtype.name: dtype for dtype in (float64, float32, bfloat16, float16, float8_e5m2, float8_e4m3fn)
}

float8_e4m3fnuz = UnsignedZero("float8_e4m3fnuz", exponent_bits=4, fraction_bits=3)
float8_e5m2fnuz = UnsignedZero("float8_e5m2fnuz", exponent_bits=5, fraction_bits=2)
float8_e8m0fnu = PowersOfTwo("float8_e8m0fnu")
float6_e2m3fn = StorageFormat("float6_e2m3fn", exponent_bits=2, fraction_bits=3)
float6_e3m2fn = StorageFormat("float6_e3m2fn", exponent_bits=3, fraction_bits=2)
float4_e2m1fn = StorageFormat("float4_e2m1fn", exponent_bits=2, fraction_bits=1)

STORAGE_FORMATS: dict[str, Format] = {
    dtype.name: dtype
    for dtype in (
        *(float8_e4m3fnuz, float8_e5m2fnuz, float8_e8m0fnu),
        *(float6_e2m3fn, float6_e3m2fn, float4_e2m1fn),
    )
}

boolean = Discrete("bool", 8, largest=1)
int32 = Discrete("int32", 32, largest=2**31 - 1)
int64 = Discrete("int64", 64, largest=2**63 - 1)

INTEGERS: tuple[Format, ...] = (int32, int64)
KINDS: dict[str, Format] = {kind.name: kind for kind in (boolean, *INTEGERS)}
DTYPES = FORMATS | KINDS
"""Those in which ops compute."""
EVERY_DTYPE = DTYPES | STORAGE_FORMATS

# A bare "float" or "float8" means different things in different languages, so neither is here.
_SPELLINGS = {
    spelling: dtype
    for dtype, spellings in {
        float64: "f64 fp64 double",
        float32: "f32 fp32 single",
        bfloat16: "bf16",
        float16: "f16 fp16 half",
        float8_e5m2: "e5m2 f8e5m2 f8_e5m2 fp8_e5m2",
        float8_e4m3fn: "e4m3fn f8e4m3fn f8_e4m3fn fp8_e4m3fn",
        **{dtype: name.partition("_")[2] for name, dtype in STORAGE_FORMATS.items()},
        boolean: "boolean bool_",
        int32: "i32",
        int64: "i64",
    }.items()
    for spelling in (dtype.name, *spellings.split())
}


def format_named(name: object) -> Format:
    """The format with this name, or with a usual short form of it such as `f32` or `bf16`."""
    if isinstance(name, Format):
        return name
    if isinstance(name, str):
        found = _SPELLINGS.get(name.strip().lower().rpartition(".")[2])
        if found:
            return found
        if name.strip().lower() in ("float", "float8", "f8", "fp8"):
            raise BadCase(f"the format {name!r} is ambiguous; choose from {', '.join(FORMATS)}")
    raise BadCase(unknown("format", name, EVERY_DTYPE))


def refuse_storage(*formats: Format) -> None:
    """Where a format to compute in is asked for."""
    for dtype in formats:
        if dtype.is_for_storage:
            raise BadRequest(
                f"{dtype} is only for storage; `check --law cast.storage` and"
                f" `sweep cast --into {dtype}` test its casts"
            )
