//! `marlinc lsp`: a language server on standard input and output.

mod completion;
mod document;
mod hover;
mod outline;
mod references;
mod workspace;

use std::collections::BTreeSet;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self as note, Notification as _};
use lsp_types::request::{self as ask, Request as _};
use lsp_types::{PublishDiagnosticsParams, Url};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use serde_json::{Value, json};

use crate::threads::{on_large_stack, without_panics};
use crate::{Error, ErrorKind};
use workspace::Workspace;

/// Gives the status, which says whether the editor asked for the end.
pub fn run() -> Result<u8, Error> {
    let (connection, streams) = Connection::stdio();
    let status = on_large_stack(|| serve(&connection).map_err(|fault| Error::plain(ErrorKind::Script, fault)))?;
    drop(connection);
    streams.join().map(|()| status).map_err(|error| Error::plain(ErrorKind::Script, broken(error)))
}

fn broken(error: impl std::fmt::Display) -> Fault {
    fault!("the connection to the editor failed: {error}").help("`marlinc lsp` is for an editor to start")
}

fn abilities() -> Value {
    json!({
        "capabilities": {
            "textDocumentSync": { "openClose": true, "change": 2, "save": true },
            "hoverProvider": true,
            "inlayHintProvider": true,
            "completionProvider": { "triggerCharacters": ["."] },
            "signatureHelpProvider": { "triggerCharacters": ["(", ","] },
            "definitionProvider": true,
            "referencesProvider": true,
            "renameProvider": { "prepareProvider": true },
            "documentSymbolProvider": true,
        },
        "serverInfo": { "name": "marlinc", "version": env!("CARGO_PKG_VERSION") },
    })
}

fn serve(connection: &Connection) -> Result<u8, Fault> {
    let (id, start) = connection.initialize_start().map_err(broken)?;
    connection.initialize_finish(id, abilities()).map_err(broken)?;
    let (mut workspace, mut outdated, mut is_ending) = (Workspace::new(&start), BTreeSet::new(), false);
    let send = |message: Message| connection.sender.send(message).map_err(broken);
    for message in &connection.receiver {
        match message {
            Message::Notification(notification) if notification.method == note::Exit::METHOD => break,
            Message::Notification(notification) => {
                outdated.extend(take_note(&mut workspace, notification).unwrap_or_default())
            }
            Message::Request(request) => {
                is_ending |= request.method == ask::Shutdown::METHOD;
                send(answer(&workspace, request).into())?;
            }
            Message::Response(_) => {}
        }
        // Keys that are already waiting would outdate the errors at once.
        while connection.receiver.is_empty()
            && let Some(uri) = outdated.pop_first()
        {
            let open = without_panics(|| Ok(workspace.open(&uri).map(|open| (open.diagnostics(), open.version))));
            let (diagnostics, version) = open.ok().flatten().unwrap_or_default();
            send(
                Notification::new(
                    note::PublishDiagnostics::METHOD.into(),
                    PublishDiagnosticsParams { uri, diagnostics, version },
                )
                .into(),
            )?;
        }
    }
    Ok(u8::from(!is_ending))
}

/// Gives the documents whose errors may have changed.
fn take_note(workspace: &mut Workspace, Notification { method, params }: Notification) -> Option<Vec<Url>> {
    fn read<N: note::Notification>(params: Value) -> Option<N::Params> {
        serde_json::from_value(params).ok()
    }
    Some(match &*method {
        note::DidOpenTextDocument::METHOD => {
            let opened = read::<note::DidOpenTextDocument>(params)?.text_document;
            workspace.set(opened.uri, Some((opened.text, opened.version)))
        }
        note::DidChangeTextDocument::METHOD => {
            let change = read::<note::DidChangeTextDocument>(params)?;
            let (uri, version) = (change.text_document.uri, change.text_document.version);
            let text = change.content_changes.into_iter().fold(workspace.text_of(&uri)?.into(), document::changed);
            workspace.set(uri, Some((text, version)))
        }
        note::DidCloseTextDocument::METHOD => {
            workspace.set(read::<note::DidCloseTextDocument>(params)?.text_document.uri, None)
        }
        note::DidSaveTextDocument::METHOD | note::DidChangeWatchedFiles::METHOD => workspace.forget_analyses(),
        _ => Vec::new(),
    })
}

fn answer(workspace: &Workspace, Request { id, method, params }: Request) -> Response {
    fn with<R: ask::Request>(
        params: Value,
        handle: impl FnOnce(R::Params) -> Result<R::Result, Fault>,
    ) -> Result<Value, (ErrorCode, String)> {
        let params = serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, error.to_string()))?;
        let result = without_panics(|| handle(params).map_err(|fault| Error::plain(ErrorKind::Script, fault)));
        result.map(|result| json!(result)).map_err(|error| (ErrorCode::RequestFailed, error.messages().collect()))
    }
    let result = match &*method {
        ask::Shutdown::METHOD => Ok(Value::Null),
        ask::HoverRequest::METHOD => with::<ask::HoverRequest>(params, |asked| {
            Ok(workspace.place(&asked.text_document_position_params).and_then(hover::hover))
        }),
        ask::InlayHintRequest::METHOD => with::<ask::InlayHintRequest>(params, |asked| {
            Ok(workspace.open(&asked.text_document.uri).map(|open| hover::hints(open, asked.range)))
        }),
        ask::Completion::METHOD => with::<ask::Completion>(params, |asked| {
            Ok(workspace.place(&asked.text_document_position).map(|place| completion::items(place).into()))
        }),
        ask::SignatureHelpRequest::METHOD => with::<ask::SignatureHelpRequest>(params, |asked| {
            Ok(workspace.place(&asked.text_document_position_params).and_then(completion::signature))
        }),
        ask::GotoDefinition::METHOD => with::<ask::GotoDefinition>(params, |asked| {
            Ok(workspace.place(&asked.text_document_position_params).and_then(references::definition).map(Into::into))
        }),
        ask::References::METHOD => with::<ask::References>(params, |asked| {
            let place = workspace.place(&asked.text_document_position);
            Ok(place.and_then(|place| references::all(workspace, place, asked.context.include_declaration)))
        }),
        ask::PrepareRenameRequest::METHOD => with::<ask::PrepareRenameRequest>(params, |asked| {
            workspace
                .place(&asked)
                .map(references::renamable)
                .transpose()
                .map(|range| range.map(lsp_types::PrepareRenameResponse::Range))
        }),
        ask::Rename::METHOD => with::<ask::Rename>(params, |asked| {
            let place = workspace.place(&asked.text_document_position);
            place.map(|place| references::rename(workspace, place, &asked.new_name)).transpose()
        }),
        ask::DocumentSymbolRequest::METHOD => with::<ask::DocumentSymbolRequest>(params, |asked| {
            Ok(workspace.open(&asked.text_document.uri).map(|open| outline::symbols(open).into()))
        }),
        _ => Err((ErrorCode::MethodNotFound, format!("there is no request `{method}`"))),
    };
    match result {
        Ok(result) => Response::new_ok(id, result),
        Err((code, message)) => Response::new_err(id, code as i32, message),
    }
}
