"""Builds fixes. `substitute` puts one formula for another, and is the only way to a safe fix; `Rewrite` edits text."""

from trainlint.rewrite.edits import Rewrite, span_of
from trainlint.rewrite.formulas import logarithm_formulas, substitute
from trainlint.rewrite.matching import Formula

__all__ = ["Formula", "Rewrite", "logarithm_formulas", "span_of", "substitute"]
