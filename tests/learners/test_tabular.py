from experiments.studies.tabular.gradient import compare


def test_the_mean_estimate_is_the_true_meta_gradient():
    cosine, ratio = compare("held_out", batches=60)
    assert cosine > 0.99 and abs(ratio - 1) < 0.1
