//! The connections to S3, which the `AWS_*` variables configure, and the threads that serve them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use super::errors;
use crate::base::PerProcess;

/// The pauses come to some seconds: long enough for a server that is busy, and short enough for one that is down.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(1), base: 3.0 },
    max_retries: 8,
    retry_timeout: Duration::from_secs(15),
};
const MOST_THREADS: usize = 8;

pub struct Client {
    /// For requests that a server starts to answer at once.
    pub prompt: AmazonS3,
    /// For those that send much, or have the server copy much.
    pub patient: AmazonS3,
    /// Where it is, for messages.
    pub server: String,
    threads: Handle,
}

type Variables = BTreeMap<OsString, OsString>;

#[derive(Default)]
struct Clients {
    runtime: Option<Runtime>,
    /// What they were made with. A Python program may change those between runs.
    variables: Variables,
    by_bucket: BTreeMap<String, Arc<Client>>,
}

static CLIENTS: LazyLock<PerProcess<Clients>> = LazyLock::new(PerProcess::default);

fn start_threads() -> io::Result<Runtime> {
    // This fails if the program that embeds Marlin has made its own choice, which then serves.
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let count = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    Builder::new_multi_thread().worker_threads(count).thread_name("marlin-s3").enable_all().build()
}

impl Client {
    pub fn of(bucket: &str) -> io::Result<Arc<Client>> {
        let variables: Variables =
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")).collect();
        let clients = &mut *CLIENTS.lock();
        if variables != clients.variables {
            (clients.variables, clients.by_bucket) = (variables, BTreeMap::new());
        }
        if let Some(known) = clients.by_bucket.get(bucket) {
            return Ok(known.clone());
        }
        let runtime = match &mut clients.runtime {
            Some(runtime) => runtime,
            none => none.insert(start_threads()?),
        };
        let client = Arc::new(Client::new(bucket, runtime.handle().clone())?);
        Ok(clients.by_bucket.entry(bucket.into()).or_insert(client).clone())
    }

    fn new(bucket: &str, threads: Handle) -> io::Result<Client> {
        use AmazonS3ConfigKey::{AccessKeyId, Client as Http, Endpoint, S3Endpoint};
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(RETRIES);
        let endpoint = builder.get_config_value(&S3Endpoint).or(builder.get_config_value(&Endpoint));
        if endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
            // Loading the certificates takes longer than a small read, and nothing else needs them.
            let has_keys = builder.get_config_value(&AccessKeyId).is_some();
            builder = builder
                .with_allow_http(true)
                .with_config(Http(ClientConfigKey::NoSystemCertificates), has_keys.to_string());
        }
        let server = endpoint.map_or(Ok("Amazon S3".into()), |endpoint| errors::server_in(&endpoint))?;
        let store = |silence: &str| {
            let builder = builder.clone().with_config(Http(ClientConfigKey::Timeout), "1h");
            builder.with_config(Http(ClientConfigKey::ReadTimeout), silence).build().map_err(errors::of_settings)
        };
        Ok(Client { prompt: store("10s")?, patient: store("5min")?, server, threads })
    }

    pub fn start<T: Send + 'static>(&self, work: impl Future<Output = io::Result<T>> + Send + 'static) -> Pending<T> {
        let (tell, outcome) = mpsc::sync_channel(1);
        Pending { outcome, task: self.threads.spawn(async move { drop(tell.send(work.await)) }).abort_handle() }
    }
}

/// Requests that are under way. They stop when this is dropped.
pub struct Pending<T> {
    outcome: mpsc::Receiver<io::Result<T>>,
    task: AbortHandle,
}

impl<T> Pending<T> {
    pub fn wait(self) -> io::Result<T> {
        self.outcome
            .recv()
            .map_err(|_| io::Error::other("a request to S3 could not be made from the `AWS_*` variables"))?
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
