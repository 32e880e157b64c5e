//! One key in a bucket, and the requests about it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use serde::{Deserialize, Serialize};

use super::client::{Client, Pending};
use super::{SCHEME, Temporary, errors};

/// Sending more than this may take a while before the server answers.
const PROMPT_BYTES: usize = 1 << 18;
/// The library does not repeat a conditional write whose answer was lost.
const CONDITIONAL_ATTEMPTS: usize = 4;

/// Which version of an object it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub length: u64,
    /// Its ETag without the quotes, which servers leave out here and there.
    pub tag: String,
}

fn unquoted(tag: Option<String>) -> String {
    tag.unwrap_or_default().trim_matches('"').into()
}

impl Stamp {
    fn of(meta: &ObjectMeta) -> Stamp {
        Stamp { length: meta.size, tag: unquoted(meta.e_tag.clone()) }
    }

    fn quoted(&self) -> Option<String> {
        (!self.tag.is_empty()).then(|| format!("\"{}\"", self.tag))
    }
}

#[derive(Clone)]
pub struct Object {
    pub(super) client: Arc<Client>,
    bucket: Arc<str>,
    pub(super) key: Key,
}

/// `None` for an object that is not there.
fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Object {
    pub fn at(path: &Path) -> io::Result<Object> {
        let place = path.to_str().and_then(|path| path.strip_prefix(SCHEME)).unwrap_or_default();
        let (bucket, key) = place.split_at(place.find('/').unwrap_or(place.len()));
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(io::Error::other("the name of a bucket must follow `s3://`, as in `s3://bucket/folder/X.npy`"));
        }
        let key = Key::parse(key).map_err(|error| errors::of_key(&error))?;
        Ok(Object { client: Client::of(bucket)?, bucket: bucket.into(), key })
    }

    pub fn is_bucket(&self) -> bool {
        self.key.as_ref().is_empty()
    }

    fn path(&self) -> PathBuf {
        format!("{SCHEME}{}/{}", self.bucket, self.key).into()
    }

    fn worded(&self, error: object_store::Error) -> io::Error {
        errors::of_request(error, &self.client.server, &self.bucket)
    }

    pub(super) fn store_for(&self, bytes: usize) -> &AmazonS3 {
        if bytes > PROMPT_BYTES { &self.client.patient } else { &self.client.prompt }
    }

    pub(super) fn start<T: Send + 'static, F>(&self, request: impl FnOnce(Object) -> F) -> Pending<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (own, request) = (self.clone(), request(self.clone()));
        self.client.start(async move { request.await.map_err(|error| own.worded(error)) })
    }

    /// `None` if it is not there, or its bucket is not.
    pub fn stamp(&self) -> io::Result<Option<Stamp>> {
        let head = self.start(|it| async move { it.client.prompt.head(&it.key).await.map(|meta| Stamp::of(&meta)) });
        match if_found(head.wait()) {
            // The answer to that request has no body, so only another one tells why.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => self.probe().and(Err(error)),
            outcome => outcome,
        }
    }

    fn probe(&self) -> io::Result<()> {
        self.start(|it| async move { it.client.prompt.get_range(&it.key, 0..1).await.map(drop) }).wait()
    }

    pub(super) fn required_stamp(&self) -> io::Result<Stamp> {
        self.stamp()?.map_or_else(|| self.probe().and(Err(errors::changed())), Ok)
    }

    /// All objects in the folder of this name and in those below it, by the rest of their keys.
    pub fn below(&self) -> io::Result<BTreeMap<String, Stamp>> {
        let list = |it: Object| async move { it.client.prompt.list(Some(&it.key)).try_collect::<Vec<_>>().await };
        let start = self.key.as_ref().len() + usize::from(!self.is_bucket());
        let named = |meta: ObjectMeta| {
            let name = meta.location.as_ref().get(start..)?;
            // Consoles and Hadoop mark a folder with an empty object.
            (meta.size > 0 || Path::new(name).extension().is_some()).then(|| (name.into(), Stamp::of(&meta)))
        };
        Ok(self.start(list).wait()?.into_iter().filter_map(named).collect())
    }

    /// Where the contents that it had with this stamp are kept, once a script has replaced it.
    fn spare(&self, stamp: &Stamp) -> Object {
        let (folder, name) = self.key.as_ref().split_at(self.key.as_ref().rfind('/').map_or(0, |slash| slash + 1));
        let tag: String = stamp.tag.chars().filter(char::is_ascii_alphanumeric).collect();
        Object { key: Key::parse(format!("{folder}.marlin-{tag}-{name}")).unwrap_or_default(), ..self.clone() }
    }

    /// Has the server copy it, so that reads of this version outlive its replacement.
    pub fn keep_spare(&self, stamp: &Stamp) -> Option<Temporary> {
        let (spare, is_same) = (self.spare(stamp), || self.stamp().is_ok_and(|now| now.as_ref() == Some(stamp)));
        let (kept, to) = (is_same().then(|| Temporary(spare.path()))?, spare.key);
        self.start(|it| async move { it.client.patient.copy(&it.key, &to).await }).wait().ok()?;
        is_same().then_some(kept)
    }

    async fn get(&self, options: GetOptions) -> io::Result<(Bytes, Stamp)> {
        let found = self.client.prompt.get_opts(&self.key, options).await.map_err(|error| self.worded(error))?;
        let stamp = Stamp::of(&found.meta);
        Ok((found.bytes().await.map_err(|error| self.worded(error))?, stamp))
    }

    /// Bytes of the version with this stamp.
    pub(super) fn fetch(&self, stamp: &Stamp, range: Range<u64>) -> Pending<Bytes> {
        let (own, stamp) = (self.clone(), stamp.clone());
        let is_other = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
        self.client.start(async move {
            let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            match own.get(GetOptions { if_match: stamp.quoted(), ..options.clone() }).await {
                Ok((bytes, found)) if found == stamp => Ok(bytes),
                Err(error) if !is_other(&error) => Err(error),
                _ => own.spare(&stamp).get(options).await.map(|found| found.0).map_err(|_| errors::changed()),
            }
        })
    }

    /// All of a small object.
    pub fn contents(&self) -> io::Result<Option<(Bytes, Stamp)>> {
        let own = self.clone();
        if_found(self.client.start(async move { own.get(GetOptions::default()).await }).wait())
    }

    fn put_in(&self, mode: PutMode, bytes: Bytes) -> io::Result<Stamp> {
        let length = bytes.len();
        let put = |it: Object| async move {
            it.store_for(length).put_opts(&it.key, PutPayload::from(bytes), mode.into()).await
        };
        self.start(put).wait().map(|done| Stamp { length: length as u64, tag: unquoted(done.e_tag) })
    }

    pub fn put(&self, bytes: Bytes) -> io::Result<()> {
        self.put_in(PutMode::Overwrite, bytes).map(drop)
    }

    /// Writes bytes that nobody else would write, if the object is still `expected`, or still absent. Gives `None` if it
    /// is not. After an error, nobody knows which of the two is there.
    pub fn put_if(&self, expected: Option<&Stamp>, bytes: Bytes) -> io::Result<Option<Stamp>> {
        let update = |stamp: &Stamp| PutMode::Update(UpdateVersion { e_tag: stamp.quoted(), version: None });
        let mut failure = io::Error::from(ErrorKind::Other);
        for _ in 0..CONDITIONAL_ATTEMPTS {
            failure = match self.put_in(expected.map_or(PutMode::Create, update), bytes.clone()) {
                Ok(stamp) => return Ok(Some(stamp)),
                Err(error) => error,
            };
            match self.contents()? {
                Some((found, stamp)) if found == bytes => return Ok(Some(stamp)),
                found if found.as_ref().map(|found| &found.1) != expected => return Ok(None),
                _ => {}
            }
        }
        Err(failure)
    }

    pub fn remove(&self) -> io::Result<()> {
        self.start(|it| async move { it.client.prompt.delete(&it.key).await }).wait()
    }

    pub(super) fn remove_below(&self, names: &[String]) -> io::Result<()> {
        let keys: Vec<_> = names.iter().flat_map(|name| Key::parse(format!("{}/{name}", self.key))).map(Ok).collect();
        self.start(|it| async move { it.client.patient.delete_stream(stream::iter(keys).boxed()).try_collect().await })
            .wait()
            .map(drop::<Vec<Key>>)
    }
}
