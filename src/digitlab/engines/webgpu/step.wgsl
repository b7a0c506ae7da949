// One training step. model/network.py says the same in NumPy, and __init__.py lays out the memory.

struct Layer {
  index: u32, inputs: u32, outputs: u32, bypass: u32, depth: u32, adam: u32,
  seed: u32, dropout_below: u32, dropout_scale: f32,
  // Where things begin in `sheets`. A sheet is (batch, its width).
  input: u32, output: u32, delta: u32, delta_below: u32, results: u32,
  height: u32, width: u32, limits: u32, blur_y: u32, blur_x: u32, centre: f32,
}

struct Step {
  first: u32, size: u32, seen: u32, training: u32, moves: u32, labels: u32, pixels: u32,
  floats: u32,  // whether the pixels are f32, and not bytes
}

@group(0) @binding(0) var<uniform> layer: Layer;
@group(0) @binding(1) var<storage, read_write> slots: array<f32>;  // weights, then both moments
@group(0) @binding(2) var<storage, read_write> sheets: array<f32>;
@group(1) @binding(0) var<uniform> step: Step;
@group(1) @binding(1) var<storage, read> given: array<u32>;  // this call's moves, labels and pixels

const DROPOUT = 5u;
const DISTORTION = 6u;
const GRID = 7u;

fn threefry(purpose: u32, row: u32, pair: u32) -> vec2u {
  var rotations = array(13u, 15u, 26u, 6u, 17u, 29u, 16u, 24u);
  var keys = array(layer.seed, purpose, layer.seed ^ purpose ^ 0x1BD11BDAu);
  var words = vec2u(row + keys[0], pair + keys[1]);
  for (var turn = 0u; turn < 20u; turn++) {
    words.x += words.y;
    words.y = ((words.y << rotations[turn % 8u]) | (words.y >> (32u - rotations[turn % 8u]))) ^ words.x;
    if (turn % 4u == 3u) {
      let injection = turn / 4u + 1u;
      words += vec2u(keys[injection % 3u], keys[(injection + 1u) % 3u] + injection);
    }
  }
  return words;
}

// The gain, the rate, or Adam's correction.
fn move_part(part: u32) -> f32 { return bitcast<f32>(given[step.moves + 3u * layer.index + part]); }

// --- Images: a workgroup for each.

var<workgroup> draws: array<f32, 128>;

fn pixel(row: u32, at: u32) -> f32 {
  let index = (step.first + row) * layer.inputs + at;
  if (step.floats == 1u) { return bitcast<f32>(given[step.pixels + index]); }
  return f32(extractBits(given[step.pixels + index / 4u], 8u * (index % 4u), 8u));
}

// The place is a column, a row and a channel.
fn pixel_or_black(row: u32, place: vec3i) -> f32 {
  if (any(place.xy < vec2i(0)) || any(place.xy >= vec2i(vec2u(layer.width, layer.height)))) { return 0.0; }
  return pixel(row, (u32(place.z) * layer.height + u32(place.y)) * layer.width + u32(place.x));
}

fn distorted(row: u32, at: u32) -> f32 {
  let here = vec2u(at % layer.width, at / layer.width % layer.height);
  var moved = vec2f(draws[4], draws[5]);
  for (var point = 0u; point < GRID * GRID; point++) {
    let down = sheets[layer.blur_y + point / GRID * layer.height + here.y];
    let across = sheets[layer.blur_x + point % GRID * layer.width + here.x];
    moved += down * across * vec2f(draws[6u + point], draws[6u + GRID * GRID + point]);
  }
  let centre = vec2f(vec2u(layer.width, layer.height) - 1u) / 2.0;
  let p = vec2f(here) - centre;
  let sheared = vec2f((1.0 + draws[1]) * p.x + draws[3] * p.y, (1.0 + draws[2]) * p.y);
  let square = draws[0] * draws[0];  // WGSL's own sine may be wrong in the fourth digit
  let sine = draws[0] * (1.0 - square / 6.0 * (1.0 - square / 20.0));
  let cosine = 1.0 - square / 2.0 * (1.0 - square / 12.0 * (1.0 - square / 30.0));
  let source = mat2x2f(cosine, sine, -sine, cosine) * sheared + moved + centre;
  let corner = vec3i(vec2i(floor(source)), i32(at / (layer.width * layer.height)));
  let part = source - floor(source);
  let upper = mix(pixel_or_black(row, corner), pixel_or_black(row, corner + vec3i(1, 0, 0)), part.x);
  let lower = mix(pixel_or_black(row, corner + vec3i(0, 1, 0)), pixel_or_black(row, corner + vec3i(1, 1, 0)), part.x);
  return mix(upper, lower, part.y);
}

@compute @workgroup_size(64)
fn load_images(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let row = group.x + 256u * group.y;
  if (row >= step.size) { return; }
  let distort = step.training == 1u && layer.height > 0u;
  if (distort) {
    let words = threefry(DISTORTION << 16u, step.seen + step.first + row, lane);
    for (var half = 0u; half < 2u; half++) {
      let symmetric = (f32(words[half] >> 8u) - 8388607.5) / 8388608.0;
      draws[2u * lane + half] = symmetric * sheets[layer.limits + 2u * lane + half];
    }
  }
  workgroupBarrier();
  for (var at = lane; at < layer.inputs; at += 64u) {
    var grey = pixel(row, at);
    if (distort) { grey = distorted(row, at); }
    sheets[layer.input + row * layer.inputs + at] = select(grey / 255.0, grey, step.floats == 1u) - layer.centre;
  }
}

// --- The loss: a thread for each image.

@compute @workgroup_size(64)
fn cross_entropy(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= step.size) { return; }
  let logits = layer.output + id.x * layer.outputs;
  let label = given[step.labels + step.first + id.x];
  var top = sheets[logits];
  var total = 0.0;
  for (var c = 1u; c < layer.outputs; c++) { top = max(top, sheets[logits + c]); }
  for (var c = 0u; c < layer.outputs; c++) { total += exp(sheets[logits + c] - top); }
  for (var c = 0u; c < layer.outputs; c++) {
    let chance = exp(sheets[logits + c] - top) / total;
    sheets[layer.delta + id.x * layer.outputs + c] = (chance - f32(c == label)) / f32(step.size);
  }
  sheets[layer.results + step.first + id.x] = log(total) + (top - sheets[logits + label]);
}

// --- The three products. A workgroup makes 32 x 32 results, and each thread 4 x 4 of them.

const FORWARD = 0u;   // h W
const BACKWARD = 1u;  // delta W^T
const UPDATE = 2u;    // h^T delta
const TERMS = 8u;

var<workgroup> lefts: array<array<vec4f, 8>, TERMS>;
var<workgroup> rights: array<array<vec4f, 8>, TERMS>;

// The bias is the weight of one more input, which is always 1.
fn input_at(row: u32, input: u32) -> f32 {
  return select(sheets[layer.input + row * layer.inputs + input], 1.0, input == layer.inputs);
}

fn delta_at(row: u32, output: u32) -> f32 { return sheets[layer.delta + row * layer.outputs + output]; }

fn left_at(kind: u32, row: u32, term: u32) -> f32 {
  if (kind == FORWARD) { return input_at(row, term); }
  if (kind == BACKWARD) { return delta_at(row, term); }
  return input_at(term, row);
}

fn right_at(kind: u32, term: u32, column: u32) -> f32 {
  if (kind == FORWARD) { return slots[term * layer.outputs + column]; }
  if (kind == BACKWARD) { return slots[column * layer.outputs + term]; }
  return delta_at(term, column);
}

// `shape` is rows, columns and terms. A closed branch has no terms.
fn product(kind: u32, shape: vec3u, group: vec2u, lane: vec2u) {
  let corner = 32u * group;
  let terms = select(shape.z, 0u, move_part(0u) == 0.0);
  var sums = mat4x4f();
  for (var first = 0u; first < terms; first += TERMS) {
    var left = vec4f();
    var right = vec4f();
    let term = first + lane.y;
    for (var i = 0u; i < 4u; i++) {
      let at = corner + 4u * lane.x + i;
      if (term < terms && at.x < shape.x) { left[i] = left_at(kind, at.x, term); }
      if (term < terms && at.y < shape.y) { right[i] = right_at(kind, term, at.y); }
    }
    lefts[lane.y][lane.x] = left;
    rights[lane.y][lane.x] = right;
    workgroupBarrier();
    for (var t = 0u; t < TERMS; t++) {
      let a = lefts[t][lane.y];
      let b = rights[t][lane.x];
      sums += mat4x4f(a.x * b, a.y * b, a.z * b, a.w * b);
    }
    workgroupBarrier();
  }
  for (var i = 0u; i < 16u; i++) {
    let at = corner + 4u * lane.yx + vec2u(i / 4u, i % 4u);
    if (any(at >= shape.xy)) { continue; }
    let sum = move_part(0u) * sums[i / 4u][i % 4u];
    if (kind == FORWARD) { activate(at.x, at.y, sum); }
    else if (kind == BACKWARD) { deactivate(at.x, at.y, sum); }
    else { apply(at.x * layer.outputs + at.y, sum); }
  }
}

fn activate(row: u32, unit: u32, sum: f32) {
  var h = sum;
  if (layer.bypass == 1u) { h += input_at(row, unit); }
  if (layer.index + 1u < layer.depth) {
    h = select(h, 0.0, h <= 0.0);
    if (step.training == 1u && layer.dropout_below > 0u) {
      let words = threefry((DROPOUT << 16u) | layer.index, step.seen + step.first + row, unit / 2u);
      h = select(0.0, h * layer.dropout_scale, words[unit % 2u] >= layer.dropout_below);
    }
  } else if (step.training == 0u) {
    sheets[layer.results + (step.first + row) * layer.outputs + unit] = h;
  }
  sheets[layer.output + row * layer.outputs + unit] = h;
}

fn deactivate(row: u32, unit: u32, sum: f32) {
  var gradient = sum;
  if (layer.bypass == 1u && unit < layer.outputs) { gradient += delta_at(row, unit); }
  let fired = input_at(row, unit) != 0.0;
  sheets[layer.delta_below + row * layer.inputs + unit] = select(0.0, gradient * layer.dropout_scale, fired);
}

fn flush_tiny(moment: f32) -> f32 { return select(moment, 0.0, abs(moment) < 1e-30); }

fn apply(at: u32, gradient: f32) {
  let slot_size = (layer.inputs + 1u) * layer.outputs;
  let adam = layer.adam == 1u;
  var direction = flush_tiny(0.9 * slots[slot_size + at] + select(1.0, 0.1, adam) * gradient);
  slots[slot_size + at] = direction;
  if (adam) {
    let second = flush_tiny(0.999 * slots[2u * slot_size + at] + 0.001 * gradient * gradient);
    slots[2u * slot_size + at] = second;
    direction /= sqrt(second) * move_part(2u) + 1e-8;
  }
  slots[at] -= move_part(1u) * direction;
}

@compute @workgroup_size(8, 8)
fn forward(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
  product(FORWARD, vec3u(step.size, layer.outputs, layer.inputs + 1u), group.xy, lane.xy);
}

@compute @workgroup_size(8, 8)
fn backward(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
  product(BACKWARD, vec3u(step.size, layer.inputs, layer.outputs), group.xy, lane.xy);
}

@compute @workgroup_size(8, 8)
fn update(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
  product(UPDATE, vec3u(layer.inputs + 1u, layer.outputs, step.size), group.xy, lane.xy);
}
