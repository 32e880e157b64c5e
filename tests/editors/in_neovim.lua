-- Edits a script as a person would, and prints what the editor has to show for it.

local function wait_for(what, holds)
  assert(vim.wait(20000, holds, 10), "no " .. what)
end

vim.cmd.edit("script.marlin")
wait_for("error", function() return #vim.diagnostic.get(0) > 0 end)
local error = vim.diagnostic.get(0)[1]
wait_for("hints", function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end)
local hint = vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label

vim.cmd("2s/ \\*/.t */")
wait_for("end of the error", function() return #vim.diagnostic.get(0) == 0 end)
vim.fn.search("maß", "bw")
vim.lsp.buf.rename("A")
wait_for("new name", function() return not vim.fn.getline(1):find("maß") end)

io.stdout:write(vim.json.encode({ column = error.col, message = error.message, hint = hint, lines = vim.fn.getline(1, "$") }))
