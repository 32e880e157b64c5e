// The grammar, through the tokenizer that VS Code uses.

const assert = require("node:assert");
const { readFileSync } = require("node:fs");
const test = require("node:test");
const oniguruma = require("vscode-oniguruma");
const { Registry } = require("vscode-textmate");

async function scopes(line) {
  await oniguruma.loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const loadGrammar = async () => require("./marlin.tmLanguage.json");
  const grammar = await new Registry({ onigLib: Promise.resolve(oniguruma), loadGrammar }).loadGrammar("source.marlin");
  const named = (token) => [line.slice(token.startIndex, token.endIndex), token.scopes.at(-1).replace(".marlin", "")];
  return Object.fromEntries(grammar.tokenizeLine(line).tokens.map(named));
}

test("words, numbers and operators", async () => {
  const found = await scopes("def größe(A: Matrix) = for i in 0..1_000 by 2 { A .* 1.5e-3 } // end");
  assert.deepEqual(
    ["def", "größe", "Matrix", "0", "..", "1_000", "by", ".*", "1.5e-3", "// end"].map((word) => found[word].split(".")[0]),
    ["storage", "entity", "support", "constant", "keyword", "constant", "keyword", "keyword", "constant", "comment"],
  );
  assert.equal((await scopes("val from = 1")).from, "variable.other");
});

test("a string holds code only in its braces", async () => {
  const found = await scopes('"a // if {sum(x):.3}\\n"');
  assert.deepEqual([found["a // if "], found.sum, found["\\n"]], ["string.quoted.double", "entity.name.function", "constant.character.escape"]);
});
