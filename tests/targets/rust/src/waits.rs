//! `waits WORKERS|current|local` times its own tasks. Each line of input is a scene and its length
//! in milliseconds. The answer has each group's polls, run time and waits for a worker.

mod work;

use std::future::{poll_fn, Future};
use std::io::BufRead;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, LocalSet};

/// Where a task waits to be woken, and since when it has been ready.
struct Bell(Mutex<(Option<Waker>, Instant)>);

impl Bell {
    fn new() -> Arc<Bell> {
        Arc::new(Bell(Mutex::new((None, Instant::now()))))
    }

    fn ring(&self) {
        let mut state = self.0.lock().unwrap();
        if let Some(waker) = state.0.take() {
            state.1 = Instant::now();
            drop(state);
            waker.wake();
        }
    }
}

struct Task {
    bell: Arc<Bell>,
    end: Instant,
    run_ns: u64,
    waits_ns: Vec<u64>,
}

impl Task {
    /// Called once in each poll, at its start.
    fn goes_on(&mut self) -> bool {
        let ready = self.bell.0.lock().unwrap().1;
        let now = Instant::now();
        self.waits_ns.push((now - ready).as_nanos() as u64);
        now < self.end
    }

    fn spin(&mut self, micros: u64) {
        self.run_ns += work::spin(micros);
    }

    /// Ends the poll, after a last action that may ring this task's bell.
    async fn wait(&self, action: impl FnOnce()) {
        let mut action = Some(action);
        poll_fn(|context| {
            let Some(action) = action.take() else {
                return Poll::Ready(());
            };
            self.bell.0.lock().unwrap().0 = Some(context.waker().clone());
            action();
            Poll::Pending
        })
        .await
    }

    /// A task that wakes itself goes to the back of its worker's queue.
    async fn requeue(&self) {
        self.wait(|| self.bell.ring()).await
    }
}

async fn hog(mut task: Task, micros: u64, others: Vec<Arc<Bell>>) -> Task {
    while task.goes_on() {
        others.iter().for_each(|bell| bell.ring());
        task.spin(micros);
        task.requeue().await;
    }
    task
}

async fn sleeper(mut task: Task, others: Vec<Arc<Bell>>) -> Task {
    while task.goes_on() {
        others.iter().for_each(|bell| bell.ring());
        std::thread::sleep(Duration::from_millis(100));
        task.requeue().await;
    }
    task
}

async fn player(mut task: Task, partner: Arc<Bell>) -> Task {
    while task.goes_on() {
        task.spin(25);
        // Old releases let a pair keep the LIFO slot for ever.
        match task.waits_ns.len() % 2 {
            0 => task.requeue().await,
            _ => task.wait(|| partner.ring()).await,
        }
    }
    task
}

async fn yielder(mut task: Task) -> Task {
    while task.goes_on() {
        task.spin(50);
        task.bell.0.lock().unwrap().1 = Instant::now();
        tokio::task::yield_now().await;
    }
    task
}

async fn listener(mut task: Task) -> Task {
    while task.goes_on() {
        task.spin(30);
        task.wait(|| ()).await;
    }
    task
}

async fn tiny(mut task: Task) -> Task {
    while task.goes_on() {
        task.requeue().await;
    }
    task
}

struct Scene {
    is_local: bool,
    end: Instant,
    tasks: Vec<(&'static str, Arc<Bell>, JoinHandle<Task>)>,
}

impl Scene {
    fn spawn<F>(&mut self, group: &'static str, bell: &Arc<Bell>, body: impl FnOnce(Task) -> F)
    where
        F: Future<Output = Task> + Send + 'static,
    {
        let future = body(Task {
            bell: bell.clone(),
            end: self.end,
            run_ns: 0,
            waits_ns: Vec::new(),
        });
        let handle = match self.is_local {
            true => tokio::task::spawn_local(future),
            false => tokio::spawn(future),
        };
        self.tasks.push((group, bell.clone(), handle));
    }

    fn listeners(&mut self, count: usize) -> Vec<Arc<Bell>> {
        let bells: Vec<_> = (0..count).map(|_| Bell::new()).collect();
        for bell in &bells {
            self.spawn("listener", bell, listener);
        }
        bells
    }

    /// Returns the bells that a plain thread is to ring.
    fn begin(&mut self, name: &str) -> Vec<Arc<Bell>> {
        match name {
            "mixed" => {
                for _ in 0..6 {
                    let (one, other) = (Bell::new(), Bell::new());
                    self.spawn("player", &one, |task| player(task, other.clone()));
                    self.spawn("player", &other, |task| player(task, one.clone()));
                    self.spawn("hog", &Bell::new(), |task| hog(task, 1000, Vec::new()));
                    self.spawn("yielder", &Bell::new(), yielder);
                }
                return self.listeners(4);
            }
            "stuck" => {
                let bells = self.listeners(1);
                self.spawn("hog", &Bell::new(), |task| hog(task, 100_000, bells));
            }
            "asleep" => {
                let bells = self.listeners(3);
                self.spawn("sleeper", &Bell::new(), |task| sleeper(task, bells));
            }
            "crowd" => (0..300).for_each(|_| {
                self.spawn("hog", &Bell::new(), |task| hog(task, 200, Vec::new()));
            }),
            "calm" => return self.listeners(1),
            "tiny" => (0..20).for_each(|_| self.spawn("tiny", &Bell::new(), tiny)),
            _ => panic!("no scene {name}"),
        }
        Vec::new()
    }

    async fn play(mut self, name: &str) -> String {
        let (rung, end) = (self.begin(name), self.end);
        let all: Vec<_> = self.tasks.iter().map(|task| task.1.clone()).collect();
        std::thread::spawn(move || {
            while Arc::strong_count(&all[0]) > 1 {
                std::thread::sleep(Duration::from_millis(13));
                let bells = if Instant::now() < end { &rung } else { &all };
                bells.iter().for_each(|bell| bell.ring());
            }
        });

        let mut groups = std::collections::BTreeMap::<_, (u64, Vec<u64>)>::new();
        let mut ended = Vec::new();
        for (group, _, handle) in self.tasks {
            ended.push((group, handle.await.unwrap()));
        }
        for (group, task) in ended {
            let (run_ns, waits_ns) = groups.entry(group).or_default();
            *run_ns += task.run_ns;
            waits_ns.extend(task.waits_ns);
        }
        let rows = groups.into_iter().map(|(group, (run_ns, mut waits_ns))| {
            let (slices, queued_ns) = (waits_ns.len(), waits_ns.iter().sum::<u64>());
            let p99_ns = waits_ns.select_nth_unstable(slices * 99 / 100).1;
            format!(
                r#""{group}":{{"slices":{slices},"run_ns":{run_ns},"queued_ns":{queued_ns},"queued_p99_ns":{p99_ns}}}"#
            )
        });
        rows.collect::<Vec<_>>().join(",")
    }
}

/// Of each worker, since the start.
#[cfg(feature = "metrics")]
fn parks(runtime: &Runtime) -> Vec<u64> {
    let metrics = runtime.metrics();
    (0..metrics.num_workers())
        .map(|worker| metrics.worker_park_count(worker))
        .collect()
}

#[cfg(not(feature = "metrics"))]
fn parks(_: &Runtime) -> Vec<u64> {
    Vec::new()
}

fn main() {
    let scheduler = std::env::args().nth(1).unwrap();
    let runtime = match scheduler.parse() {
        Ok(workers) => Builder::new_multi_thread().worker_threads(workers).build(),
        Err(_) => Builder::new_current_thread().build(),
    }
    .unwrap();

    println!("ready");
    for line in std::io::stdin().lock().lines().map(Result::unwrap) {
        let (name, millis) = line.split_once(' ').unwrap();
        let scene = Scene {
            is_local: scheduler == "local",
            end: Instant::now() + Duration::from_millis(millis.parse().unwrap()),
            tasks: Vec::new(),
        };
        let figures = match scene.is_local {
            true => LocalSet::new().block_on(&runtime, scene.play(name)),
            false => runtime.block_on(scene.play(name)),
        };
        println!(
            r#"{{"groups":{{{figures}}},"parks":{:?}}}"#,
            parks(&runtime)
        );
    }
}
