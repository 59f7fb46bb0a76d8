// Finds the trainlint executable.
const path = require("node:path");
const which = require("which");

const SCRIPTS = process.platform === "win32" ? "Scripts" : "bin";

/** The first one beside the interpreter, in a workspace's environment, or on PATH; null if there is none. */
function findTrainlint(interpreter, workspaceFolders) {
  // On Windows, conda keeps the interpreter one folder above the scripts.
  const beside = interpreter ? [path.dirname(interpreter), path.join(path.dirname(interpreter), SCRIPTS)] : [];
  const local = workspaceFolders.flatMap((folder) => [".venv", "venv"].map((name) => path.join(folder, name, SCRIPTS)));
  return which("trainlint", { path: [...beside, ...local, process.env.PATH].join(path.delimiter), nothrow: true });
}

module.exports = { findTrainlint };
