/** Holds the WebGPU device and its buffers. engines/webgpu decides what goes in them. */

const STEP_BYTES = 256;
const DISPATCH_WORDS = 5;

/** @type {TabGpu | undefined} */
let current;

/**
 * Returns the device, or a new one if the last was lost.
 * @param {string} code @param {string[]} shaders
 */
export async function connect(code, shaders) {
  if (current && !current.lost) return current;
  if (!navigator.gpu) throw new Error("this browser has no WebGPU");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("this browser offers no WebGPU adapter");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
  const gpu = new TabGpu(device, adapter.info, (current?.serial ?? 0) + 1);
  const module = device.createShaderModule({ code });
  const layout = device.createPipelineLayout({ bindGroupLayouts: gpu.layouts });
  const compiled = shaders.map((entryPoint) =>
    device.createComputePipelineAsync({ layout, compute: { module, entryPoint } }),
  );
  gpu.pipelines = await Promise.all(compiled);
  current = gpu;
  return gpu;
}

class TabGpu {
  /** @type {GPUComputePipeline[]} */
  pipelines = [];
  /** Why the device was lost, or nothing while it works. */
  lost = "";

  /** @param {GPUDevice} device @param {GPUAdapterInfo} info @param {number} serial */
  constructor(device, info, serial) {
    this.device = device;
    this.serial = serial;
    this.description = `${info.vendor} ${info.architecture}`.trim() || "an unnamed adapter";
    this.software = info.isFallbackAdapter || /swiftshader|llvmpipe|warp|software/i.test(this.description);
    /** @type {GPUBufferBindingLayout[][]} */
    const groups = [
      [{ type: "uniform" }, { type: "storage" }, { type: "storage" }],
      [{ type: "uniform", hasDynamicOffset: true }, { type: "read-only-storage" }],
    ];
    this.layouts = groups.map((buffers) =>
      device.createBindGroupLayout({
        entries: buffers.map((buffer, binding) => ({ binding, buffer, visibility: GPUShaderStage.COMPUTE })),
      }),
    );
    device.lost.then(({ reason, message }) => {
      this.lost = message || reason;
    });
  }

  /**
   * WebGPU reports errors late and carries on with zeros, so every use is checked here.
   * @template T @param {() => T | Promise<T>} work
   */
  async checked(work) {
    this.device.pushErrorScope("out-of-memory");
    this.device.pushErrorScope("validation");
    const [outcome] = await Promise.allSettled([(async () => work())()]);
    const [invalid, full] = await Promise.all([this.device.popErrorScope(), this.device.popErrorScope()]);
    if (full) throw new Error("the GPU is out of memory; try narrower layers");
    if (invalid) throw new Error(`the GPU refused the work (${invalid.message.split("\n")[0]})`);
    const cause = this.lost || (outcome.status === "rejected" && String(outcome.reason));
    if (cause || outcome.status === "rejected") throw new Error(`the GPU device was lost (${cause}); run again`);
    return outcome.value;
  }

  /** @param {ConstructorParameters<typeof TabMemory> extends [TabGpu, ...infer Rest] ? Rest : never} sizes */
  allocate(...sizes) {
    return this.checked(() => new TabMemory(this, ...sizes));
  }
}

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/** One engine's buffers. */
class TabMemory {
  /** @type {GPUBuffer[]} */
  #buffers = [];

  /**
   * @param {TabGpu} gpu @param {Bytes[]} uniforms @param {number[]} slotBytes @param {Bytes} constants
   * @param {number} sheetBytes @param {number} givenBytes @param {number} steps
   */
  constructor(gpu, uniforms, slotBytes, constants, sheetBytes, givenBytes, steps) {
    const { STORAGE, UNIFORM } = GPUBufferUsage;
    this.gpu = gpu;
    this.slots = slotBytes.map((size) => this.#buffer(STORAGE, size));
    this.sheets = this.#buffer(STORAGE, sheetBytes, constants);
    this.steps = this.#buffer(UNIFORM, steps * STEP_BYTES);
    this.given = this.#buffer(STORAGE, 4 * Math.ceil(givenBytes / 4));
    this.layerGroups = uniforms.map((uniform, layer) => {
      const buffers = [this.#buffer(UNIFORM, uniform.length, uniform), this.slots[layer], this.sheets];
      return this.#group(
        0,
        buffers.map((buffer) => ({ buffer })),
      );
    });
    this.stepGroup = this.#group(1, [{ buffer: this.steps, size: STEP_BYTES }, { buffer: this.given }]);
  }

  /** @param {number} usage @param {number} size @param {Bytes} [content] */
  #buffer(usage, size, content) {
    const { device } = this.gpu;
    const buffer = device.createBuffer({ size, usage: usage | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    if (content) device.queue.writeBuffer(buffer, 0, content);
    this.#buffers.push(buffer);
    return buffer;
  }

  /** @param {number} index @param {GPUBufferBinding[]} resources */
  #group(index, resources) {
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    return this.gpu.device.createBindGroup({ layout: this.gpu.layouts[index], entries });
  }

  /** @param {number} layer @param {number} slot @param {Bytes} content */
  write(layer, slot, content) {
    this.gpu.device.queue.writeBuffer(this.slots[layer], slot * content.length, content);
  }

  /** @param {number} layer @param {number} slot */
  read(layer, slot) {
    const size = this.slots[layer].size / 3;
    return this.gpu.checked(() =>
      this.#finish(this.gpu.device.createCommandEncoder(), this.slots[layer], slot * size, size),
    );
  }

  /**
   * Runs the dispatches in one submission, and returns a stretch of the sheets.
   * @param {Bytes} steps @param {Bytes} given @param {number[]} dispatches @param {number} offset @param {number} size
   */
  submit(steps, given, dispatches, offset, size) {
    const { device, pipelines } = this.gpu;
    return this.gpu.checked(() => {
      device.queue.writeBuffer(this.steps, 0, steps);
      device.queue.writeBuffer(this.given, 0, given);
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let at = 0; at < dispatches.length; at += DISPATCH_WORDS) {
        const [step, shader, layer, across, down] = dispatches.slice(at, at + DISPATCH_WORDS);
        pass.setPipeline(pipelines[shader]);
        pass.setBindGroup(0, this.layerGroups[layer]);
        pass.setBindGroup(1, this.stepGroup, [step * STEP_BYTES]);
        pass.dispatchWorkgroups(across, down);
      }
      pass.end();
      return this.#finish(encoder, this.sheets, offset, size);
    });
  }

  /** @param {GPUCommandEncoder} encoder @param {GPUBuffer} source @param {number} offset @param {number} size */
  async #finish(encoder, source, offset, size) {
    const { device } = this.gpu;
    const copy = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    try {
      encoder.copyBufferToBuffer(source, offset, copy, 0, size);
      device.queue.submit([encoder.finish()]);
      await copy.mapAsync(GPUMapMode.READ);
      return new Uint8Array(copy.getMappedRange().slice(0));
    } finally {
      copy.destroy();
    }
  }

  destroy() {
    for (const buffer of this.#buffers) buffer.destroy();
  }
}
