/** Running the model's Python. The page supplies Pyodide, or any other runtime. */

export { workerRuntime } from "./runtime.js";
export type { PythonResult } from "./runtime.js";
export { servePython } from "./serve.js";
export type { Pyodide } from "./serve.js";
export { createPythonTool } from "./tool.js";
export type { PythonJob, PythonProgress, PythonRunOptions } from "./tool.js";
export type { PythonRuntime, PythonToolOptions } from "./tool.js";
