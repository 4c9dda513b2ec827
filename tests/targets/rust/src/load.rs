//! Loads with known counts. `load multi|current [COMMAND]` runs that command, or else one for each
//! line of its input, and answers each with a line of JSON.

mod on_cpu;
mod work;

use std::future::{pending, Future};
use std::hint::black_box;
use std::io::BufRead;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use on_cpu::on_cpu_ns;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::{block_in_place, spawn, spawn_blocking, yield_now, JoinHandle, LocalSet};
use work::{spin, thread_cpu_ns};

static IS_HOGGING: AtomicBool = AtomicBool::new(false);
static IS_TIMING_TURNS: AtomicBool = AtomicBool::new(false);
static HEAVY_ON_CPU_NS: AtomicI64 = AtomicI64::new(0);
static LIGHT_ON_CPU_NS: AtomicI64 = AtomicI64::new(0);

async fn join_all<T>(handles: Vec<JoinHandle<T>>) {
    for handle in handles {
        handle.await.unwrap();
    }
}

async fn yielder(yields: u64) {
    for _ in 0..yields {
        yield_now().await;
    }
}

async fn spin_in_turns(turns: u64, turn_us: u64, timed_ns: &AtomicI64) -> u64 {
    let mut cpu_ns = 0;
    for turn in 1..=turns {
        let start_ns = IS_TIMING_TURNS.load(Relaxed).then(on_cpu_ns);
        cpu_ns += spin((turn * turn_us).saturating_sub(cpu_ns / 1000));
        if let Some(start_ns) = start_ns {
            timed_ns.fetch_add(on_cpu_ns() - start_ns, Relaxed);
        }
        yield_now().await;
    }
    cpu_ns
}

async fn heavy(turns: u64) -> u64 {
    spin_in_turns(turns, 750, &HEAVY_ON_CPU_NS).await
}

async fn light(turns: u64) -> (u64, u64) {
    (spin_in_turns(turns, 250, &LIGHT_ON_CPU_NS).await, turns)
}

async fn sleeper(naps: u64) {
    for _ in 0..naps {
        std::thread::sleep(Duration::from_millis(30));
        yield_now().await;
    }
}

async fn polite_sleeper(naps: u64) -> u64 {
    for _ in 0..naps {
        block_in_place(|| std::thread::sleep(Duration::from_millis(30)));
        yield_now().await;
    }
    naps
}

fn offload(naps: u64) -> JoinHandle<u32> {
    spawn_blocking(move || {
        std::thread::sleep(Duration::from_millis(30 * naps));
        1
    })
}

async fn polite_cruncher(millis: u64) {
    block_in_place(|| spin(1000 * millis));
}

async fn timer_waiter(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

#[inline(never)]
fn give_up(reason: &str) {
    panic!("{reason}");
}

async fn panicker() {
    yield_now().await;
    give_up("on purpose");
}

async fn stolen(spin_us: u64) -> u64 {
    spin(spin_us)
}

/// Its tasks go to its own worker's queue, so any other worker has to steal them.
async fn spawner(tasks: u64) {
    join_all((0..tasks).map(|_| spawn(stolen(500))).collect()).await;
}

async fn brief(done: mpsc::Sender<()>) {
    drop(done);
}

async fn parked(started: mpsc::Sender<()>) {
    drop(started);
    pending::<()>().await;
}

async fn hog(started: mpsc::Sender<()>) {
    drop(started);
    while IS_HOGGING.load(Relaxed) {
        spin(100);
    }
}

async fn boxed_yielder() {
    yield_now().await;
}

async fn boxed_spinner() {
    spin(500);
}

/// One type of task for any future.
#[inline(never)]
fn spawn_boxed(future: Pin<Box<dyn Future<Output = ()> + Send>>) -> JoinHandle<()> {
    spawn(black_box(future))
}

/// A future with no async function.
struct Countdown(u64);

impl Future for Countdown {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0 = self.0.checked_sub(1).expect("a count above 0");
        if self.0 == 0 {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Each call takes 8 KB of stack.
#[inline(never)]
fn descend(calls: u64, spin_us: u64) -> u64 {
    let mut room = [0u8; 8192];
    black_box(&mut room);
    let cpu_ns = match calls {
        1 => spin(spin_us),
        _ => descend(calls - 1, spin_us),
    };
    black_box(&mut room);
    cpu_ns
}

async fn diver(calls: u64) -> u64 {
    descend(calls, 600_000)
}

/// Spawns tasks with no handle, and waits until each has dropped its sender.
async fn detach(tasks: u64, start: impl Fn(mpsc::Sender<()>) -> JoinHandle<()>) {
    let (sender, mut receiver) = mpsc::channel(1);
    for _ in 0..tasks {
        start(sender.clone());
    }
    drop(sender);
    receiver.recv().await;
}

async fn perform(command: &str, n: u64) -> String {
    match command {
        "count" => join_all((0..10).map(|_| spawn(yielder(n))).collect()).await,
        "local" => {
            let set = LocalSet::new();
            let handles = (0..10).map(|_| set.spawn_local(yielder(n))).collect();
            set.run_until(join_all(handles)).await;
        }
        "nested" => {
            let inner = move || {
                let runtime = Builder::new_current_thread().build().unwrap();
                runtime.block_on(runtime.spawn(yielder(n))).unwrap();
            };
            spawn_blocking(inner).await.unwrap();
        }
        "time_turns" => IS_TIMING_TURNS.store(n != 0, Relaxed),
        "split" => {
            let (heavy, light) = (spawn(heavy(n)), spawn(light(n)));
            let (heavy_ns, light_ns) = (heavy.await.unwrap(), light.await.unwrap().0);
            let on_cpu_ns = [&HEAVY_ON_CPU_NS, &LIGHT_ON_CPU_NS].map(|ns| ns.swap(0, Relaxed));
            return format!(
                r#"{{"heavy_ns":{heavy_ns},"light_ns":{light_ns},"on_cpu_ns":{on_cpu_ns:?}}}"#
            );
        }
        "boxed" => {
            for _ in 0..n {
                spawn_boxed(Box::pin(boxed_yielder())).await.unwrap();
                spawn_boxed(Box::pin(boxed_spinner())).await.unwrap();
            }
        }
        "unnamed" => {
            spawn(Countdown(n)).await.unwrap();
            let halve = move || n.checked_div(black_box(2)).expect("a divisor above 0");
            spawn_blocking(halve).await.unwrap();
        }
        "dive" => return format!(r#"{{"cpu_ns":{}}}"#, spawn(diver(n)).await.unwrap()),
        "sleep" => spawn(sleeper(n)).await.unwrap(),
        "in_place" => join_all(vec![spawn(polite_sleeper(n))]).await,
        "offload" => join_all(vec![offload(n)]).await,
        "crunch" => {
            spawn(polite_cruncher(n)).await.unwrap();
            spawn_blocking(move || spin(1000 * n)).await.unwrap();
            spawn(stolen(1000 * n)).await.unwrap();
        }
        "long" => join_all(vec![spawn(stolen(1000 * n))]).await,
        "occupy" => {
            let (sender, mut receiver) = mpsc::channel::<()>(1);
            spawn_blocking(move || {
                drop(sender);
                std::thread::sleep(Duration::MAX);
            });
            receiver.recv().await;
        }
        "timer" => spawn(timer_waiter(n)).await.unwrap(),
        "panic" => assert!(spawn(panicker()).await.unwrap_err().is_panic()),
        "steal" => spawn(spawner(n)).await.unwrap(),
        "queue" => {
            // Only on a current-thread runtime: the task cannot start while this thread spins.
            let handle = spawn(stolen(0));
            let start = std::time::Instant::now();
            spin(1000 * n);
            let waited_ns = start.elapsed().as_nanos();
            handle.await.unwrap();
            return format!(r#"{{"waited_ns":{waited_ns}}}"#);
        }
        "churn" => {
            for _ in 0..n / 100 {
                detach(100, |done| spawn(brief(done))).await;
            }
        }
        "abort" => {
            let (sender, mut receiver) = mpsc::channel(1);
            let handles: Vec<_> = (0..n).map(|_| spawn(parked(sender.clone()))).collect();
            drop(sender);
            receiver.recv().await;
            for handle in handles {
                handle.abort();
                assert!(handle.await.unwrap_err().is_cancelled());
            }
        }
        "park" => detach(n, |started| spawn(parked(started))).await,
        "hog" => {
            IS_HOGGING.store(n > 0, Relaxed);
            detach(n, |started| spawn(hog(started))).await;
        }
        _ => panic!("no command {command}"),
    }
    format!(r#"{{"cpu_ns":{}}}"#, thread_cpu_ns())
}

/// Workers publish their counts as they park.
#[cfg(tokio_unstable)]
fn metrics(runtime: &Runtime) -> String {
    let metrics = runtime.metrics();
    let workers = || 0..metrics.num_workers();
    while workers().any(|worker| metrics.worker_park_unpark_count(worker) % 2 == 0) {
        std::thread::yield_now();
    }
    let polls: u64 = workers().map(|i| metrics.worker_poll_count(i)).sum();
    let steals: u64 = workers().map(|i| metrics.worker_steal_count(i)).sum();
    format!(r#"{{"polls":{polls},"steals":{steals}}}"#)
}

#[cfg(not(tokio_unstable))]
fn metrics(_: &Runtime) -> String {
    panic!("metrics need --cfg tokio_unstable")
}

fn answer(runtime: &Runtime, line: &str) {
    let (command, n) = line.split_once(' ').unwrap_or((line, "0"));
    if command == "metrics" {
        println!("{}", metrics(runtime));
    } else {
        println!("{}", runtime.block_on(perform(command, n.parse().unwrap())));
    }
}

pub fn main() {
    let args: Vec<String> = std::env::args().collect();
    let mut builder = match args[1].as_str() {
        "multi" => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = builder.worker_threads(2).enable_time().build().unwrap();

    if let Some(command) = args.get(2) {
        return answer(&runtime, command);
    }
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        answer(&runtime, &line.unwrap());
    }
}
