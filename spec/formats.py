"""The six formats, as data. Every constant is derived from the three declared fields."""

from dataclasses import dataclass
from functools import cached_property

from gradlaw.spec.errors import BadCase, unknown


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """A binary floating-point format: a sign, a biased exponent and a fraction."""

    name: str
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        # Pickled by name, so that formats can be compared by identity in every process.
        return self.name

    @cached_property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @cached_property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @cached_property
    def min_exponent(self) -> int:
        """The smallest normal number is 2 to this power."""
        return 1 - self.bias

    @cached_property
    def max_exponent(self) -> int:
        """The largest finite number is below 2 to this power plus one."""
        return (self.largest >> self.fraction_bits) - self.bias

    @cached_property
    def quantum_exponent(self) -> int:
        """The smallest subnormal number is 2 to this power."""
        return self.min_exponent - self.fraction_bits

    @cached_property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @cached_property
    def magnitude_mask(self) -> int:
        return self.sign_bit - 1

    @cached_property
    def one(self) -> int:
        return self.bias << self.fraction_bits

    @cached_property
    def overflow(self) -> int:
        """The word after the largest finite one: infinity, or NaN where there is no infinity."""
        if self.has_infinity:
            return ((1 << self.exponent_bits) - 1) << self.fraction_bits
        return self.magnitude_mask

    @cached_property
    def largest(self) -> int:
        return self.overflow - 1

    @cached_property
    def nan(self) -> int:
        """The NaN that stands for every NaN that arithmetic produces."""
        return self.overflow | (1 << (self.fraction_bits - 1))

    @cached_property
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

    def hex(self, word: int) -> str:
        return f"0x{word:0{self.bits // 4}x}"


float64 = Format("float64", exponent_bits=11, fraction_bits=52)
float32 = Format("float32", exponent_bits=8, fraction_bits=23)
bfloat16 = Format("bfloat16", exponent_bits=8, fraction_bits=7)
float16 = Format("float16", exponent_bits=5, fraction_bits=10)
float8_e5m2 = Format("float8_e5m2", exponent_bits=5, fraction_bits=2)
float8_e4m3fn = Format("float8_e4m3fn", exponent_bits=4, fraction_bits=3, has_infinity=False)

FORMATS = {
    dtype.name: dtype for dtype in (float64, float32, bfloat16, float16, float8_e5m2, float8_e4m3fn)
}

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
    raise BadCase(unknown("format", name, FORMATS))
