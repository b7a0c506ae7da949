/** The residual recipe in TensorFlow.js on its WebAssembly backend, written to be fast. */

/** @param {any} tf @param {number[]} sizes @param {Uint8Array} pixels @param {number[]} labels */
export function trainer(tf, sizes, pixels, labels) {
  const images = tf.tensor2d(Float32Array.from(pixels), [labels.length, sizes[0]]).div(255);
  const targets = tf.oneHot(tf.tensor1d(labels, "int32"), sizes.at(-1)).toFloat();
  const layers = sizes.slice(1).map((outputs, index) => {
    const bound = sizes[index] ** -0.5;
    return [[sizes[index], outputs], [outputs]].map((shape) => tf.variable(tf.randomUniform(shape, -bound, bound)));
  });
  const optimizer = tf.train.momentum(0.01, 0.9);

  /** @param {any} x */
  const logits = (x) =>
    layers.reduce((h, [weight, bias], index) => {
      const z = h.matMul(weight).add(bias);
      if (index === layers.length - 1) return z;
      return (index ? z.add(h.slice([0, 0], [-1, bias.size])) : z).relu();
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
  };
}
