"""Padding in transformers' models, with weights as inputs and frozen."""

import pytest
import torch
import transformers
from compare import assert_same, bounded

from dimguard.torch import compile

WIDTH = 8
SMALL = {
    "vocab_size": 50,
    "hidden_size": WIDTH,
    "intermediate_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def batch(lengths):
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(2, 50, mask.shape), "attention_mask": mask}


def test_a_classifier_skips_its_padding_with_no_option():
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SMALL)).eval()
    fast, call = compile(model, freeze=True), batch([7, 2, 4])
    for tensor in call.values():
        bounded(bounded(tensor, name="rows"), axis=1, name="length")
    assert_same(fast(**call).logits, model(**call).logits)
    assert fast.stats().skipped_places == 8


@pytest.mark.parametrize("rows", [2, WIDTH], ids=["as the token types", "as the width"])
def test_a_weight_with_as_many_rows_as_the_batch_is_not_taken_for_it(rows):
    model = transformers.BertModel(transformers.BertConfig(**SMALL)).eval()
    fast, call = compile(model, padding="attention_mask"), batch([7] + [3] * (rows - 1))
    got, wanted = fast(**call), model(**call)
    assert_same(got.pooler_output, wanted.pooler_output)
    assert_same(got.last_hidden_state, wanted.last_hidden_state * call["attention_mask"][..., None])
    assert fast.stats().skipped_places == 4 * (rows - 1)


def test_deberta_skips_its_padding_though_it_slices_by_tensors_of_sizes():
    relative = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
    model = transformers.DebertaModel(transformers.DebertaConfig(**SMALL, **relative)).eval()
    fast = compile(model, freeze=True, padding="attention_mask")
    for call in (batch([7, 2, 4]), batch([3, 12, 12])):
        for tensor in call.values():
            bounded(tensor, 2, axis=1, name="length")
        wanted = model(**call).last_hidden_state * call["attention_mask"][..., None]
        assert_same(fast(**call).last_hidden_state, wanted)
    assert (fast.stats().compiles, fast.stats().skipped_places) == (1, 8 + 9)
