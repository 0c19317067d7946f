"""One snapshot of what a function can reach shows both mutation and staleness."""

from micrograd_bp.compiler.surroundings.places import identities
from micrograd_bp.compiler.surroundings.purity import leaving_unchanged, trace_purely
from micrograd_bp.compiler.surroundings.snapshot import Snapshot
from micrograd_bp.compiler.surroundings.undo import Undo
from micrograd_bp.compiler.surroundings.variants import Variants, variants_of

__all__ = [
    "Snapshot",
    "Undo",
    "Variants",
    "identities",
    "leaving_unchanged",
    "trace_purely",
    "variants_of",
]
