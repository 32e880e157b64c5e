//! Connections within a mesh, and what is said on them.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use marlin_compiler::diagnostic::Fault;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::blocks::{Report, wire};
use crate::matrix::Matrix;
use crate::memory;

/// A node that has said nothing for this long is lost. Ray waits as long.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 1 << 16;

/// Each connection starts with it. It is made anew for each mesh.
pub type Secret = [u8; 32];

/// A block: the number of the task or the gift that it comes from, and which of the outputs it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(pub u64, pub usize);

/// Every node has this block, by which the network is timed.
pub const SAMPLE: Name = Name(0, 0);

/// A block, and the node that holds it.
pub type Place = (Name, usize);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// From the driver, with the addresses of all nodes. Orders follow, and news comes back.
    Lead(Vec<SocketAddr>),
    /// The matrices come back in this order.
    Fetch(Vec<Name>),
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The matrix follows.
    Keep(Name),
    Run {
        number: u64,
        task: Vec<u8>,
        inputs: Vec<Place>,
    },
    Forget(Name),
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Alive,
    Ended(u64, std::result::Result<Report, Trouble>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trouble {
    /// The node that holds an input does not answer.
    Unreachable(usize),
    Fault(Fault),
}

pub type Fetched = std::result::Result<Matrix, Trouble>;

pub struct Link {
    pub input: BufReader<TcpStream>,
    pub output: BufWriter<TcpStream>,
}

impl Link {
    fn over(stream: TcpStream) -> io::Result<Link> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_SILENCE))?;
        let input = BufReader::with_capacity(BUFFER_BYTES, stream.try_clone()?);
        Ok(Link { input, output: BufWriter::with_capacity(BUFFER_BYTES, stream) })
    }

    pub fn open(address: &SocketAddr, secret: &Secret) -> io::Result<Link> {
        let mut link = Link::over(TcpStream::connect_timeout(address, LONGEST_SILENCE)?)?;
        link.output.write_all(secret).map(|()| link)
    }

    /// Reads nothing more from a caller without the secret. Any other may then be silent for as long as it likes.
    pub fn accept(stream: TcpStream, secret: &Secret) -> io::Result<Link> {
        let (mut link, mut given) = (Link::over(stream)?, Secret::default());
        link.input.read_exact(&mut given)?;
        if !constant_time_eq::constant_time_eq_32(&given, secret) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        link.input.get_ref().set_read_timeout(None).map(|()| link)
    }

    pub fn ask(&mut self, request: &Request) -> io::Result<()> {
        wire::send(&mut self.output, request).and_then(|()| self.output.flush())
    }
}

/// Fetches blocks straight from their holders.
pub struct Peers {
    pub addresses: Vec<SocketAddr>,
    secret: Secret,
    /// The connections to each node that are not in use. `None` once one has failed, so that nobody waits for it again.
    idle: Mutex<Vec<Option<Vec<Link>>>>,
}

impl Peers {
    pub fn new(addresses: Vec<SocketAddr>, secret: Secret) -> Peers {
        Peers { idle: Mutex::new(addresses.iter().map(|_| Some(Vec::new())).collect()), addresses, secret }
    }

    /// Asks all holders at once, and hands over each block with its number in `wanted` as it comes.
    pub fn fetch(&self, wanted: impl Iterator<Item = (usize, Place)>, deliver: impl Fn(usize, Fetched) + Sync) {
        let mut by_holder = BTreeMap::<usize, Vec<(usize, Name)>>::new();
        wanted.for_each(|(number, (name, holder))| by_holder.entry(holder).or_default().push((number, name)));
        let from = |(holder, blocks): (usize, Vec<(usize, Name)>)| {
            let mut waiting = blocks.iter().map(|block| block.0);
            let mut arrive = |matrix: Result<Matrix>| {
                waiting.next().into_iter().zip([matrix]).for_each(|(to, it)| deliver(to, it.map_err(Trouble::Fault)))
            };
            if self.fetch_from(holder, blocks.iter().map(|block| block.1).collect(), &mut arrive).is_err() {
                self.idle.lock().unwrap_or_else(PoisonError::into_inner)[holder] = None;
                waiting.for_each(|number| deliver(number, Err(Trouble::Unreachable(holder))));
            }
        };
        let (first, account) = (by_holder.pop_first(), memory::present_account());
        std::thread::scope(|scope| {
            by_holder.into_iter().for_each(|own| drop(scope.spawn(|| account.enter(|| from(own)))));
            first.map(from);
        });
    }

    fn fetch_from(&self, holder: usize, names: Vec<Name>, arrive: &mut dyn FnMut(Result<Matrix>)) -> io::Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let known = idle()[holder].as_mut().ok_or(io::ErrorKind::HostUnreachable)?.pop();
        let (count, request) = (names.len(), Request::Fetch(names));
        let ask = |mut link: Link| match link.ask(&request).and_then(|()| link.input.fill_buf())?.is_empty() {
            true => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            false => Ok(link),
        };
        let mut link = match known.map(ask) {
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            Some(Ok(link)) => link,
            // A firewall may have ended a connection that was idle.
            _ => ask(Link::open(&self.addresses[holder], &self.secret)?)?,
        };
        for _ in 0..count {
            arrive(wire::receive_matrix(&mut link.input)?);
        }
        idle()[holder].iter_mut().zip([link]).for_each(|(links, link)| links.push(link));
        Ok(())
    }
}
