// Times one TF.js model on the WebAssembly back end with SIMD and one thread, and prints the median in milliseconds.
// Usage: node tfjs.cjs MODEL_FOLDER REQUEST.json
const fs = require("fs");
const path = require("path");
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-wasm");
const { loadGraphModel } = require("@tensorflow/tfjs-converter");

async function main(folder, requestFile) {
  const { inputs, outputs, runs } = JSON.parse(fs.readFileSync(requestFile));
  tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
  if (!(await tf.setBackend("wasm")) || !(await tf.env().getAsync("WASM_HAS_SIMD_SUPPORT"))) throw new Error("no SIMD");
  const json = JSON.parse(fs.readFileSync(path.join(folder, "model.json")));
  const shards = json.weightsManifest.flatMap((group) => group.paths).map((name) => fs.readFileSync(path.join(folder, name)));
  const weightSpecs = json.weightsManifest.flatMap((group) => group.weights);
  const weightData = new Uint8Array(Buffer.concat(shards)).buffer;
  const model = await loadGraphModel({ load: async () => ({ ...json, weightSpecs, weightData }) });
  const feeds = Object.fromEntries(inputs.map(({ name, values, shape, dtype }) => [name, tf.tensor(values, shape, dtype)]));
  const isDynamic = json.modelTopology.node.some((node) => /^(Merge|Where|NonMax)/.test(node.op));
  const times = [];
  for (let run = 0; run < runs + 3; run++) {
    const started = performance.now();
    const results = isDynamic ? await model.executeAsync(feeds, outputs) : model.execute(feeds, outputs);
    times.push(performance.now() - started);
    tf.dispose(results);
  }
  console.log(times.slice(3).sort((a, b) => a - b)[runs >> 1]);
}

main(...process.argv.slice(2));
