"""Long chats as prefix trees, so that the versions of a row compute their beginning once."""

from collections.abc import Sequence
from dataclasses import fields

from evenhand._backends import Model
from evenhand._backends.loading import PACK_LIMIT
from evenhand._backends.packing import Ids, Layout, packed

WIDEST = 4096  # a mask takes the square of this
WIDTHS = (1.02, 1.25, 1.6, 2, 2.6, 3.4, 4.5)  # tried, as multiples of the longest sequence


class _Trees(Model):
    def _packed(self, sequences: Sequence[Ids]) -> Layout:
        """A wider row shares more, and pays more for attention. The cheapest is taken."""
        longest, hidden = max(map(len, sequences)), self.head.in_features

        def cost(layout: Layout) -> float:
            rows, width = layout.inputs["input_ids"].shape
            return rows * width * (1 + width / hidden)

        layouts = (
            packed(
                sequences, self.pad_id, causal=True, width=width, first_position=self.first_position
            )
            for width in sorted({min(int(longest * times), self.pack_limit) for times in WIDTHS})
        )
        return min(layouts, key=cost)


def with_trees(model: Model) -> Model:
    """The same network, packing sequences of any length that its attention allows."""
    if model.pack_limit < PACK_LIMIT:  # it ignores a packed mask, or has a short window
        return model
    own = {field.name: getattr(model, field.name) for field in fields(Model)}
    own["pack_limit"] = min(WIDEST, model.reach)
    return _Trees(**own)
