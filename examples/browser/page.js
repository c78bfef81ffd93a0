// Trains fit.wasm a few steps in each frame, and draws what it has learned. exports.c has its functions.

const STEPS_PER_FRAME = 10, MOST_LOSSES = 600, Y_REACH = 1.25;
const element = (id) => document.getElementById(id);

let module, model;  // the compiled code, and an instance with weights of its own
let points, paused = false;
let steps, losses, stepsPerLoss;  // a loss is kept for every so many steps

// ---- Training

function samplePoints() {
  return Array.from({ length: 200 }, (_, i) => {
    const x = (2 * i) / 199 - 1;
    return [x, 0.6 * Math.sin(7 * x) * Math.cos(2 * x) + 0.3 * x + 0.2 * (Math.random() - 0.5)];
  });
}

// A new instance starts again from the emitted weights.
async function restart() {
  const { exports } = await WebAssembly.instantiate(module, {});
  exports._initialize();
  model = exports;
  points = samplePoints();
  steps = 0;
  losses = [];
  stepsPerLoss = STEPS_PER_FRAME;
}

function textAt(address) {
  const bytes = new Uint8Array(model.memory.buffer, address);
  return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}

function train() {
  new Float32Array(model.memory.buffer, model.points()).set(points.flat());
  const status = model.train(points.length, STEPS_PER_FRAME, Number(element("rate").value));
  if (status) throw new Error(textAt(model.message(status)));
  steps += STEPS_PER_FRAME;
  if (steps % stepsPerLoss === 0) losses.push(model.meanLoss());
  if (losses.length === MOST_LOSSES) {
    losses = losses.filter((_, i) => i % 2);
    stepsPerLoss *= 2;
  }
}

// ---- Drawing

// Clears a canvas, and returns a pen that counts in CSS pixels.
function penFor(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height };
}

function stroke(pen, corners, color, lineWidth) {
  Object.assign(pen, { strokeStyle: color, lineWidth, lineJoin: "round" });
  pen.beginPath();
  for (const [x, y] of corners) pen.lineTo(x, y);
  pen.stroke();
}

function drawFit() {
  const { pen, width, height } = penFor(element("fit"));
  const place = (x, y) => [((x + 1) / 2) * width, ((1 - y / Y_REACH) / 2) * height];
  pen.fillStyle = "#7b8794";
  for (const [x, y] of points) {
    pen.beginPath();
    pen.arc(...place(x, y), 2.2, 0, 2 * Math.PI);
    pen.fill();
  }
  const curve = new Float32Array(model.memory.buffer, model.curve(), model.curveLength());
  stroke(pen, Array.from(curve, (y, i) => place((2 * i) / (curve.length - 1) - 1, y)), "#e8590c", 2.5);
}

// On a logarithmic scale, with a line at each power of ten.
function drawLosses() {
  const { pen, width, height } = penFor(element("loss"));
  const logs = losses.map((loss) => Math.log10(Math.max(loss, 1e-9))).filter(Number.isFinite);
  const top = Math.ceil(Math.max(0, ...logs)), bottom = Math.floor(Math.min(-2, ...logs));
  const [left, right] = [48, width - 14];
  const level = (log) => 16 + ((top - log) / (top - bottom)) * (height - 44);
  Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#52606d", textAlign: "right" });
  for (let log = bottom; log <= top; log++) {
    stroke(pen, [[left, level(log)], [right, level(log)]], "#dde1e6", 1);
    pen.fillText(log < -3 ? `1e${log}` : String(Number(`1e${log}`)), left - 6, level(log) + 4);
  }
  const span = Math.max(logs.length, 100);
  pen.fillText("0", left + 4, height - 10);
  pen.fillText((span * stepsPerLoss).toLocaleString("en"), right, height - 10);
  stroke(pen, logs.map((log, i) => [left + ((i + 1) / span) * (right - left), level(log)]), "#1c7ed6", 1.5);
}

function report() {
  element("status").textContent = points.length
    ? `step ${steps} · loss ${model.meanLoss().toFixed(4)}`
    : "Draw some points";
}

function fail(error) {
  element("status").textContent = `Failed: ${error.message}`;
}

function frame() {
  try {
    if (!paused && points.length) train();
    drawFit();
    drawLosses();
    report();
    requestAnimationFrame(frame);
  } catch (error) {
    fail(error);
  }
}

// ---- The controls

function addPoint(event) {
  if (!event.buttons) return;
  const { clientWidth: width, clientHeight: height } = event.target;
  if (points.length === model.mostPoints()) points.shift();
  points.push([(2 * event.offsetX) / width - 1, (1 - (2 * event.offsetY) / height) * Y_REACH]);
}

try {
  module = await WebAssembly.compileStreaming(fetch("fit.wasm"));
  await restart();
  element("fit").onpointerdown = element("fit").onpointermove = addPoint;
  element("restart").onclick = restart;
  element("clear").onclick = () => (points = []);
  element("pause").onclick = () => (element("pause").textContent = (paused = !paused) ? "Resume" : "Pause");
  frame();
} catch (error) {
  fail(error);
}
