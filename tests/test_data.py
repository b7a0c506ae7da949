import gzip

import numpy as np
import pytest
import threadpoolctl

from digitlab.data import mnist
from digitlab.data.split import split
from digitlab.errors import StoreError
from digitlab.parallel import in_parallel
from digitlab.settings.resolving import resolve

pytestmark = pytest.mark.quick


def split_for(**settings):
    return split(mnist.load(), resolve(settings, mnist.INFO.size))


def test_mnist_is_whole():
    data = mnist.load()
    assert (data.pool.images.shape, data.test.images.shape) == ((60_000, 784), (10_000, 784))
    assert data.pool.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert data.test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("content", [b"not gzip", gzip.compress(bytes(60_000), mtime=0)])
def test_an_altered_file_is_refused(tmp_path, monkeypatch, content):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    monkeypatch.setattr(mnist, "FOLDER", tmp_path)
    with pytest.raises(StoreError, match="reinstall"):
        mnist._from_files.__wrapped__()


def test_training_and_validation_share_out_the_pool_whatever_the_seed():
    train, validation, _ = split_for(seed=1)
    assert sorted([*train, *validation]) == list(range(60_000))
    assert (split_for(seed=2).train == train).all()


def test_smaller_training_sets_are_nested_and_balanced():
    sets = [
        split_for(train_images=1_000).train,
        split_for(train_images=4_000, validation_images=2_000).train,
        split_for(preset="small").train,
        split_for(preset="classic").train,
    ]
    assert set(sets[0]) < set(sets[1]) < set(sets[2]) < set(sets[3])
    assert np.bincount(mnist.load().pool.labels[sets[1]]).tolist() == [400] * 10


def test_the_small_test_set_is_the_first_200_of_each_digit():
    labels = mnist.load().test.labels
    expected = sorted(i for digit in range(10) for i in np.flatnonzero(labels == digit)[:200])
    assert split_for(test_images=2_000).test.tolist() == expected


def test_shared_work_has_one_thread_of_blas_wherever_it_runs():
    def threads(items):
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return [{each["num_threads"] for each in libraries} for _ in items]

    with threadpoolctl.threadpool_limits(2):
        assert 1 in next(in_parallel(threads, [0]))
