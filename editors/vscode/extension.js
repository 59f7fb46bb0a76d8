// Starts `trainlint server`, and starts it again when a setting or the Python environment changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { findTrainlint } = require("./locate");

let client;
let lastRestart = Promise.resolve();

async function activate(context) {
  const output = vscode.window.createOutputChannel("trainlint", { log: true });
  const python = await pythonEnvironments(output);
  // One after the other, or two quick changes would leave two servers running.
  const restart = () =>
    (lastRestart = lastRestart
      .then(deactivate)
      .then(() => start(python, output))
      .catch((error) => output.error(error)));
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("trainlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("trainlint") && restart()),
  );
  python?.onDidChangeActiveEnvironmentPath(restart, null, context.subscriptions);
  await restart();
}

/** From the Python extension, which is optional. */
async function pythonEnvironments(output) {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch (error) {
    output.warn(`The Python extension did not start: ${error}`);
  }
}

async function start(python, output) {
  const settings = vscode.workspace.getConfiguration("trainlint");
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const environment = await python?.resolveEnvironment(python.getActiveEnvironmentPath());
  const interpreter = environment?.executable.uri?.fsPath;
  const command = settings.get("path") || (await findTrainlint(interpreter, folders));
  if (!command) {
    vscode.window.showWarningMessage(
      "trainlint was not found. Install it in your Python environment and run “trainlint: Restart Server”, or set trainlint.path.",
    );
    return;
  }
  output.info(`Starting ${command} server`);
  client = new LanguageClient(
    "trainlint",
    { command, args: ["server"], options: { cwd: folders[0] } },
    {
      documentSelector: ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" })),
      initializationOptions: { python: settings.get("probe.python") || interpreter, device: settings.get("probe.device") },
      outputChannel: output,
    },
  );
  await client.start();
}

async function deactivate() {
  const stopping = client;
  client = undefined;
  if (stopping?.isRunning()) await stopping.dispose();
}

module.exports = { activate, deactivate };
