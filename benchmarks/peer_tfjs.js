/** The residual recipe and a convolutional one in TensorFlow.js, written to be fast. */

/** @param {any} tf @param {number[]} shape  of the weights, with the outputs last */
function layer(tf, shape) {
  const bound = shape.slice(0, -1).reduce((a, b) => a * b) ** -0.5;
  return [shape, shape.slice(-1)].map((each) => tf.variable(tf.randomUniform(each, -bound, bound)));
}

/**
 * Return a function that trains one epoch on MNIST. Each convolution is pooled.
 * @param {any} tf @param {number[][]} shapes  of each layer's weights
 * @param {boolean} residual @param {Uint8Array} pixels @param {number[]} labels
 */
export function trainer(tf, shapes, residual, pixels, labels) {
  const images = tf.tensor4d(Float32Array.from(pixels), [labels.length, 28, 28, 1]).div(255);
  const targets = tf.oneHot(tf.tensor1d(labels, "int32"), 10).toFloat();
  const layers = shapes.map((shape) => layer(tf, shape));
  const optimizer = tf.train.momentum(0.01, 0.9);

  /** @param {any} x */
  const logits = (x) =>
    layers.reduce((h, [weight, bias], index) => {
      if (weight.rank === 4) return h.conv2d(weight, 1, "valid").maxPool(2, 2, "valid").add(bias).relu();
      const z = h.reshape([h.shape[0], -1]).matMul(weight).add(bias);
      if (index === layers.length - 1) return z;
      return (residual && index ? z.add(h.slice([0, 0], [-1, bias.size])) : z).relu();
    }, x);

  return () => {
    const order = Int32Array.from(tf.util.createShuffledIndices(labels.length));
    for (let first = 0; first < order.length; first += 64) {
      tf.tidy(() => {
        const batch = tf.tensor1d(order.slice(first, first + 64), "int32");
        const [x, y] = [images.gather(batch), targets.gather(batch)];
        optimizer.minimize(() => tf.losses.softmaxCrossEntropy(y, logits(x)));
      });
    }
    layers[0][1].dataSync(); // WebGL only queues its work until a result is read.
  };
}
