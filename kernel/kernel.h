// What the kernel and its caller share. engines/kernel.py mirrors these structures field by field.
//
// The kernel has no state, allocates nothing and calls no library. Every matrix is cut into panels
// of BLOCK columns, stored one after another, so any BLOCK x BLOCK piece is 16 KB in a row.
#pragma once

#include <stdint.h>

#if defined(_WIN32)
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum { BLOCK = 64 };  // one bit of a uint64_t per row or column

// Values for a batch, and where they are not zero.
typedef struct {
    float *values;        // [panel][capacity][BLOCK]
    uint64_t *by_row;     // [panel][capacity], a bit per column
    uint64_t *by_column;  // [capacity / BLOCK][panel * BLOCK], a bit per row
} Sheet;

// Values for each image, position and unit. Positions are a norm's `stride` apart.
typedef struct {
    float *values;
    int32_t image, panel;  // the distances between images, and between panels of BLOCK units
} Maps;

typedef enum : int32_t { NO_NORM, BATCH_NORM, LAYER_NORM } NormKind;

// A layer's sums, and how they are normalised.
typedef struct {
    NormKind kind;
    int32_t positions, units;  // A dense layer has one position, and a filter is a unit.
    int32_t stride;            // the units, up to a multiple of 16
    Maps sums;                 // Going back, the gradient at them takes their place.
    Maps delta;                // the gradient after the norm; without one, these are the sums
    float *weights, *first, *second;  // [4][stride]
    float *table;                     // [capacity][6][stride]
} Norm;

// A convolution with any pooling. Its tables say where things lie, so it knows of no height,
// width or border. The first reads one channel after another, and the others have channels last.
typedef struct {
    int32_t terms, row_length;  // a window's values, and how many of them lie in a row
    int32_t pool;               // the windows that compete for one position: 1, 2 or 4
    int32_t by_filter;          // whether its rows are long enough to sum gradients along them
    int32_t input_size, gradient_size;
    const int32_t *corners;  // [positions * pool, up to a multiple of 8]: each window in the input
    const int32_t *offsets;  // [terms]: each term in a window
    const int32_t *places;   // [positions]: each position in the next layer's input
    float *input;            // [capacity][input_size]
    uint8_t *winners;        // laid out as the sums: the place in its pool that each came from
    float *weights, *first, *second;  // [terms + 1][stride], the bias last
    float *transposed;                // [stride][a window, with each row padded to whole vectors]
    float *gradients;                 // [16 groups][gradient_size]
    Norm norm;
} Convolution;

typedef struct {
    int32_t inputs, outputs;
    int32_t bypass;  // whether this is a residual branch
    int32_t rows;    // per panel: the inputs, zeros up to a multiple of 16, then the bias
    float *weights, *first, *second;  // [panel][rows][BLOCK]; the last two are the moments
    Sheet input, output;
    Sheet delta;  // the loss's gradient before this layer's activation
    Sheet slope;  // of the activation and unit dropout together; unused with ReLU
    Sheet sums;   // before the norm, if it has one
    Norm norm;
} Layer;

typedef struct {
    int32_t channels, height, width;
    int32_t deskew, distort;
    const float *limits;  // [2 * BLOCK]
    const float *blur_y;  // [grid][height]
    const float *blur_x;  // [grid][width, rounded up to a multiple of BLOCK]
} Transform;

typedef enum : int32_t { RELU, SIGMOID, TANH, GELU, LINEAR } Activation;
typedef enum : int32_t { NO_OPTIMIZER, SGD, ADAM } Optimizer;

typedef struct {
    int32_t convolution_count;
    int32_t depth;     // dense layers, the classifier included
    int32_t capacity;  // rows in a sheet, a multiple of BLOCK
    Activation activation;
    Optimizer optimizer;
    uint32_t seed;
    uint32_t dropout_below;  // a unit is dropped when its random word is below this
    float dropout_scale;
    float smoothing;
    float centre;  // taken from each input
    const Convolution *convolutions;
    const int32_t *lines;  // [channels * height]: each row of an image in the first one's input
    const Layer *layers;
    Transform transform;
    Sheet gradient;  // at the dense layers' input, for convolutions or `input_gradients`
} Network;

// How one layer takes part in one step.
typedef struct {
    float gain;        // zero skips the layer
    float rate;        // for Adam, over the first moment's bias correction
    float correction;  // Adam: one over the root of the second moment's bias correction
    float momentum;    // the first moment's share of its old value
    float intake;      // and of the gradient
    float decay;       // SGD: the weight's share in the gradient. Adam: the share of it that goes
} LayerStep;

typedef struct {
    const uint8_t *pixels;  // [image][inputs], from 0 to 255; or null
    const float *floats;    // [image][inputs], as the first layer takes them; or null
    const int32_t *labels;  // [image]
    const int32_t *order;   // [count]: the images to take, or null to evaluate them all
    int32_t count, batch_size;
    uint32_t seen;      // images trained on before these; it numbers their random draws
    const LayerStep *steps;  // [step][layer] when training, [layer] when evaluating
    float *results;     // [count][2] losses, [count][classes] logits or [count][inputs] gradients
} Call;

typedef struct {
    uint32_t value;
    uint8_t own_cache_line[124];
} Counter;

typedef struct {
    int32_t size, scratch_size;
    Counter *counters;    // [1 + size], zero on entry
    float *scratch;       // [size][scratch_size]: room for a block, or for one image's work
    void (*yield)(void);  // gives the core away; unused by a team of one
} Team;

// Each member of the team calls with its own rank. The results do not depend on the team's size.
EXPORT void train(const Network *network, const Call *call, const Team *team, int32_t rank);
EXPORT void evaluate(const Network *network, const Call *call, const Team *team, int32_t rank);
// It takes floats with their labels, and a network that has no dropout and no distortion.
EXPORT void input_gradients(const Network *network, const Call *call, const Team *team, int32_t rank);
