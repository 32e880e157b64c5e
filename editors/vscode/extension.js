// Starts `marlinc lsp` for Marlin's files.

const { commands, window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function activate(context) {
  const command = workspace.getConfiguration("marlin").get("path");
  const synchronize = { fileEvents: workspace.createFileSystemWatcher("**/*.marlin") };
  const options = { documentSelector: [{ language: "marlin" }], synchronize };
  client = new LanguageClient("marlin", "Marlin", { command, args: ["lsp"] }, options);
  context.subscriptions.push(synchronize.fileEvents);
  try {
    await client.start();
  } catch {
    const advice = "Marlin cannot start marlinc. Install it, or set marlin.path and reload the window.";
    if (await window.showErrorMessage(advice, "Open settings")) {
      await commands.executeCommand("workbench.action.openSettings", "marlin.path");
    }
  }
}

function deactivate() {
  return client?.isRunning() ? client.stop() : undefined;
}

module.exports = { activate, deactivate };
