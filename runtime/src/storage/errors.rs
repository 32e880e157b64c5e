//! What went wrong with S3, in our own words. A server's answer may repeat the key and the token that it was sent, so
//! nothing but its code is ever shown.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use object_store::{Error, RetryError};

const KEYS: &str = "`AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`";

/// An endpoint's host and port, without any password.
pub fn server_in(endpoint: &str) -> io::Result<String> {
    let url = reqwest::Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
        io::Error::other("`AWS_ENDPOINT_URL` must be an address that starts with `https://` or `http://`")
    })
}

pub fn of_settings(error: Error) -> io::Error {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    io::Error::other(format!("the `AWS_*` variables do not fit together: {cause}"))
}

pub fn of_key(error: &dyn std::error::Error) -> io::Error {
    io::Error::other(format!("Marlin cannot use a key with `//`, `.`, `..` or a control character in it: {error}"))
}

pub fn changed() -> io::Error {
    io::Error::other("the object has changed or gone since the script began to read it")
}

fn code_in(body: &str) -> Option<&str> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0;
    code.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(code)
}

/// The kind is `NotFound` only for a missing object, and `AlreadyExists` only for a condition that has failed.
pub fn of_request(error: Error, server: &str, bucket: &str) -> io::Error {
    let causes: Vec<_> = std::iter::successors(error.source(), |&cause| cause.source()).collect();
    let request = causes.iter().find_map(|cause| cause.downcast_ref::<RetryError>());
    let status = request.and_then(RetryError::status).map(|status| status.as_u16());
    let code = request.and_then(RetryError::body).and_then(code_in);
    let said = code.map(String::from).or(status.map(|status| format!("status {status}"))).unwrap_or_default();
    let text = error.to_string();
    let says = |words: &str| text.contains(words);
    io::Error::other(match (&error, code, status) {
        (Error::InvalidPath { source }, ..) => return of_key(source),
        (_, Some("NoSuchBucket"), _) => format!("there is no bucket `{bucket}` at {server}"),
        _ if says("/latest/api/token") || says("/latest/meta-data/") => {
            format!("there are no credentials for S3: set {KEYS}, or `AWS_SKIP_SIGNATURE=true` for a public bucket")
        }
        (Error::Precondition { .. } | Error::AlreadyExists { .. }, ..) => return ErrorKind::AlreadyExists.into(),
        (_, None | Some("NoSuchKey"), Some(404)) => {
            return io::Error::new(ErrorKind::NotFound, "there is no such object");
        }
        _ if says("redirect") || matches!(code, Some("AuthorizationHeaderMalformed" | "PermanentRedirect")) => {
            format!("the bucket `{bucket}` is in another region: set `AWS_REGION`")
        }
        (_, Some("ExpiredToken" | "InvalidToken"), _) => format!("{server} refuses `AWS_SESSION_TOKEN` ({said})"),
        (_, Some("RequestTimeTooSkewed"), _) => format!("this machine's clock is too far from that of {server}"),
        (_, Some("InvalidAccessKeyId" | "SignatureDoesNotMatch"), _) => {
            format!("{server} refuses the credentials ({said}): check {KEYS}")
        }
        (_, _, Some(401 | 403)) => {
            let message = format!(
                "{server} denies access ({said}): check {KEYS}, what those credentials may do, and the name of the bucket"
            );
            return io::Error::new(ErrorKind::PermissionDenied, message);
        }
        (_, _, Some(429 | 500..)) => format!("{server} keeps failing ({said})"),
        (_, _, Some(_)) => format!("{server} refuses the request ({said})"),
        _ => match causes.iter().find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(cause) => format!("cannot reach the server {server}: {cause}"),
            None if causes.iter().any(|cause| cause.to_string().contains("timed out")) => {
                format!("the server {server} does not answer")
            }
            None if says("header value") => "the `AWS_*` variables hold a line break or another odd character".into(),
            None => format!("the connection to the server {server} keeps failing, or it does not answer as S3 does"),
        },
    })
}
