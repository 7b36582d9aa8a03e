"""Every op, as a class and as a function. An op's `declare` line exports it from here."""

# ruff: noqa: F403
from gradlaw.spec.declaration import OPS as OPS
from gradlaw.spec.ops.activations import *
from gradlaw.spec.ops.arithmetic import *
from gradlaw.spec.ops.attention import *
from gradlaw.spec.ops.blocks import *
from gradlaw.spec.ops.broadcasting import *
from gradlaw.spec.ops.convolutions import *
from gradlaw.spec.ops.functions import *
from gradlaw.spec.ops.gradient import *
from gradlaw.spec.ops.images import *
from gradlaw.spec.ops.indexing import *
from gradlaw.spec.ops.lookups import *
from gradlaw.spec.ops.masks import *
from gradlaw.spec.ops.matrices import *
from gradlaw.spec.ops.means import *
from gradlaw.spec.ops.movement import *
from gradlaw.spec.ops.norms import *
from gradlaw.spec.ops.ordering import *
from gradlaw.spec.ops.reductions import *
from gradlaw.spec.ops.selection import *
from gradlaw.spec.ops.softmaxes import *
from gradlaw.spec.ops.steps import *
