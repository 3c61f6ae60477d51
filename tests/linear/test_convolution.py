import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

from fastclf import ConvFeatures, LogisticRegression


def plain_features(model, images):
    """For images with no more than three positions to a pool, whose cells are single positions."""
    size, grid, (level, gain) = model.patch_size, model.pool_grid, model._pixels
    pixels = ((images - level) * gain).reshape(len(images), *model.image_shape_)
    patches = np.moveaxis(
        np.lib.stride_tricks.sliding_window_view(pixels, (size, size), (1, 2)), 3, -1
    )
    patches = patches - patches.mean(axis=(3, 4, 5), keepdims=True)
    patches /= np.sqrt(patches.var(axis=(3, 4, 5), keepdims=True) + 0.03)
    responses = np.einsum("nyxijc,fijc->nyxf", patches, model.filters_) + model._biases
    sides = np.maximum(np.concatenate([responses, -responses], axis=3) - model.threshold, 0)
    down, across = (
        np.maximum(0, 1 - np.abs((np.arange(n) + 0.5) * grid / n - 0.5 - np.arange(grid)[:, None]))
        for n in sides.shape[1:3]
    )
    return np.einsum("ay,bx,nyxf->nabf", down, across, sides).reshape(len(images), -1)


@pytest.mark.vectors
@pytest.mark.parametrize(("shape", "filters"), [((9, 11), 5), ((11, 7, 3), 37)])
def test_against_the_formula(shape, filters):
    images = np.random.default_rng(0).integers(256, size=(9, *shape), dtype=np.uint8)
    model = ConvFeatures(filters, patch_size=3, random_state=0).fit(images)
    roots = model.transform(images) / model._frame[1] + model._frame[0]
    assert_allclose(np.square(roots), plain_features(model, images), atol=1e-4)


def test_the_range_of_pixels_and_flattening_change_nothing():
    digits = load_digits()
    plain = ConvFeatures(8, patch_size=3, random_state=0).fit_transform(digits.images[:99])
    model = ConvFeatures(8, patch_size=3, image_shape=(8, 8), random_state=0)
    assert_allclose(model.fit_transform(digits.data[:99] / 1024 - 4), plain, atol=1e-3)


def test_blank_images_give_finite_features():
    assert np.isfinite(ConvFeatures(4).fit_transform(np.ones((3, 8, 8)))).all()


def test_bad_shapes():
    images = np.zeros((2, 9, 9, 3))
    with pytest.raises(ValueError, match="channels come first"):
        ConvFeatures().fit(images.transpose(0, 3, 1, 2))
    with pytest.raises(ValueError, match="pass image_shape"):
        ConvFeatures().fit(images.reshape(2, -1))
    with pytest.raises(ValueError, match=r"filters are for \(9, 9, 3\)"):
        ConvFeatures(2).fit(images).transform(images.reshape(2, 27, 9))


def test_cifar(cifar):
    X, y, Q, truth = cifar
    model = make_pipeline(ConvFeatures(random_state=0), LogisticRegression())
    assert model.fit(X.reshape(-1, 32, 32, 3), y).score(Q.reshape(-1, 32, 32, 3), truth) >= 0.7


@pytest.mark.parametrize("shape", [None, (8, 8)])
def test_sparse_images_are_refused(shape):
    with pytest.raises(TypeError, match="Sparse data"):
        ConvFeatures(image_shape=shape).fit(sp.eye_array(64, format="csr"))
