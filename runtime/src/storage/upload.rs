//! Writes objects. Nothing of one can be seen until all of it is there.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::multipart::{MultipartStore, PartId};
use serde::{Deserialize, Serialize};

use super::client::Pending;
use super::{Object, fresh_name};
use crate::base::{Cancel, Draft};

const PARTS_UNDER_WAY: usize = 2;
const REQUESTS_UNDER_WAY: usize = 16;

/// S3 takes 10,000 parts of 5 MiB to 5 GiB, and nobody knows how many will come, so they grow.
fn part_bytes(number: usize) -> usize {
    (8 << 20) << (number / 1000).min(9)
}

/// An object whose parts any process may send.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub path: PathBuf,
    id: String,
}

/// The server's names for the parts of an upload.
pub type Receipt = Vec<String>;

type Open = Arc<Mutex<BTreeMap<PathBuf, Upload>>>;

fn locked(open: &Open) -> MutexGuard<'_, BTreeMap<PathBuf, Upload>> {
    open.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Those that have not been completed are given up with this, or when the run is abandoned.
pub struct Uploads<'a> {
    open: Open,
    _draft: Draft<'a>,
}

impl<'a> Uploads<'a> {
    pub fn new(cancel: &'a Cancel) -> io::Result<Self> {
        let open = Open::default();
        let shared = open.clone();
        let give_up = move |_: &Path| {
            let abort = |Upload { path, id }: Upload| {
                Ok(Object::at(&path)?.start(|it| async move { it.client.prompt.abort_multipart(&it.key, &id).await }))
            };
            drop(side_by_side(std::mem::take(&mut *locked(&shared)).into_values().map(abort)));
        };
        Draft::removed_by(cancel, || Ok((fresh_name().into(), ())), give_up)
            .map(|(_draft, ())| Uploads { open, _draft })
    }

    /// Begins it, unless that has been done.
    pub fn to(&self, path: &Path) -> io::Result<Upload> {
        if let Some(known) = locked(&self.open).get(path) {
            return Ok(known.clone());
        }
        let id =
            Object::at(path)?.start(|it| async move { it.client.prompt.create_multipart(&it.key).await }).wait()?;
        Ok(locked(&self.open).entry(path.into()).or_insert(Upload { path: path.into(), id }).clone())
    }

    /// Makes them objects, one by one. The receipts are in the order of the paths.
    pub fn complete(&self, receipts: Vec<Receipt>) -> io::Result<()> {
        let complete = |(Upload { path, id }, receipt): (Upload, Receipt)| {
            let parts = receipt.into_iter().map(|content_id| PartId { content_id }).collect();
            let request = |it: Object| async move { it.client.patient.complete_multipart(&it.key, &id, parts).await };
            Ok(Object::at(&path)?.start(request))
        };
        let uploads = locked(&self.open).clone();
        side_by_side(uploads.into_values().zip(receipts).map(complete)).map(|()| locked(&self.open).clear())
    }
}

fn side_by_side<T>(requests: impl Iterator<Item = io::Result<Pending<T>>>) -> io::Result<()> {
    let mut under_way = VecDeque::new();
    for request in requests {
        under_way.push_back(request?);
        under_way.drain(..under_way.len() / REQUESTS_UNDER_WAY).try_for_each(|oldest| oldest.wait().map(drop))?;
    }
    under_way.into_iter().try_for_each(|request| request.wait().map(drop))
}

pub struct ObjectWriter<'a> {
    object: Object,
    /// Gives the upload, once there is a part to send.
    upload: &'a (dyn Fn() -> io::Result<Upload> + Sync),
    buffer: Vec<u8>,
    sending: VecDeque<Pending<PartId>>,
    receipt: Receipt,
}

impl<'a> ObjectWriter<'a> {
    fn new(path: &Path, upload: &'a (dyn Fn() -> io::Result<Upload> + Sync)) -> io::Result<Self> {
        let (buffer, sending, receipt) = Default::default();
        let object = Some(Object::at(path)?).filter(|object| !object.is_bucket());
        let object =
            object.ok_or_else(|| io::Error::other("that is a bucket; the name of an object must follow it"))?;
        Ok(ObjectWriter { object, upload, buffer, sending, receipt })
    }

    /// Replaces the object with what `fill` writes, unless that fails.
    pub fn replace<E>(
        cancel: &Cancel,
        path: &Path,
        fill: impl FnOnce(&mut ObjectWriter) -> Result<(), E>,
    ) -> io::Result<Result<(), E>> {
        let uploads = Uploads::new(cancel)?;
        let upload = || uploads.to(path);
        let mut writer = ObjectWriter::new(path, &upload)?;
        match fill(&mut writer) {
            Err(failure) => Ok(Err(failure)),
            Ok(()) if writer.part_count() == 0 => writer.object.put(writer.buffer.into()).map(Ok),
            Ok(()) => uploads.complete(vec![writer.finish()?]).map(Ok),
        }
    }

    /// Sends what `fill` writes as the parts of an upload that someone else will complete.
    pub fn stage<E>(
        upload: &Upload,
        fill: impl FnOnce(&mut ObjectWriter) -> Result<(), E>,
    ) -> io::Result<Result<Receipt, E>> {
        let given = || Ok(upload.clone());
        let mut writer = ObjectWriter::new(&upload.path, &given)?;
        fill(&mut writer).map_or_else(|failure| Ok(Err(failure)), |()| writer.finish().map(Ok))
    }

    fn part_count(&self) -> usize {
        self.receipt.len() + self.sending.len()
    }

    fn send_part(&mut self) -> io::Result<()> {
        self.wait_until(PARTS_UNDER_WAY - 1)?;
        let (id, number, bytes) = ((self.upload)()?.id, self.part_count(), std::mem::take(&mut self.buffer));
        let send =
            |it: Object| async move { it.store_for(bytes.len()).put_part(&it.key, &id, number, bytes.into()).await };
        self.sending.push_back(self.object.start(send));
        Ok(())
    }

    fn wait_until(&mut self, left: usize) -> io::Result<()> {
        for sent in self.sending.drain(..self.sending.len().saturating_sub(left)) {
            self.receipt.push(sent.wait()?.content_id);
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<Receipt> {
        self.send_part().and_then(|()| self.wait_until(0)).map(|()| self.receipt)
    }
}

impl Write for ObjectWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == part_bytes(self.part_count()) && !bytes.is_empty() {
            self.send_part()?;
            self.buffer.reserve_exact(part_bytes(self.part_count()));
        }
        self.buffer.write(&bytes[..bytes.len().min(part_bytes(self.part_count()) - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_parts_keep_to_the_limits_of_s3_and_hold_five_terabytes() {
        let sizes = (0..10_000).map(super::part_bytes);
        assert!(sizes.clone().all(|size| (5 << 20..=5 << 30).contains(&size)) && sizes.sum::<usize>() > 5 << 40);
    }
}
