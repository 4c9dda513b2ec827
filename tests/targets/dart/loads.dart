// Loads whose counts are known. Each prints "ready", runs at the first line of input, prints its
// counts, and ends with the input.
import 'dart:async';
import 'dart:convert';
import 'dart:developer';
import 'dart:ffi';
import 'dart:io';
import 'dart:isolate';

import 'clocks.dart';

const ms = 1000000;
const nap = Duration(milliseconds: 20);
const naps = 10;
int sink = 0;

@pragma('vm:never-inline')
void churn() {
  var value = sink;
  for (var i = 0; i < 50000; i++) {
    value = value * 31 + i;
  }
  sink = value;
}

/// Uses at least that much CPU time, and returns how much.
@pragma('vm:never-inline')
int spin(int ns) {
  final start = threadCpuNs();
  while (threadCpuNs() - start < ns) {
    churn();
  }
  return threadCpuNs() - start;
}

@pragma('vm:never-inline')
int decode() => spin(30 * ms);

@pragma('vm:never-inline')
int render() => spin(10 * ms);

@pragma('vm:never-inline')
int doze() {
  final watch = Stopwatch()..start();
  sleep(nap);
  return watch.elapsedMicroseconds * 1000;
}

typedef Job = FutureOr<Object?> Function();

/// An isolate that does one job for each message, and is parked before and after.
class Actor {
  final _replies = ReceivePort();
  late final _next = StreamIterator(_replies);
  late final SendPort _jobs;
  late final String id;

  static Future<Actor> spawn(String name) async {
    final actor = Actor();
    final isolate = await Isolate.spawn(_serve, actor._replies.sendPort, debugName: name);
    actor.id = idOf(isolate);
    actor._jobs = await actor._reply() as SendPort;
    return actor;
  }

  static void _serve(SendPort replies) {
    final jobs = RawReceivePort((Job job) async {
      final result = await job();
      replies.send((result, gettid()));
    });
    replies.send((jobs.sendPort, gettid()));
  }

  Future<Object?> _reply() async {
    await _next.moveNext();
    final (result, tid) = _next.current as (Object?, int);
    if (tid != gettid()) awaitIdle(tid);
    return result;
  }

  Future<Object?> ask(Job job) {
    _jobs.send(job);
    return _reply();
  }
}

String idOf(Isolate isolate) => '${BigInt.from(isolate.controlPort.nativePort).toUnsigned(64)}';

int nothing() => 0;

int sumOf(int times, int Function() job) => Iterable.generate(times, (_) => job()).reduce(add);

int add(int a, int b) => a + b;

int heavyJob() => sumOf(20, decode);

int lightJob() => sumOf(20, render);

int sleeperJob() => sumOf(naps, doze);

/// One long slice, with a short sleep now and then, as other isolates' garbage would cause.
int fitfulJob() {
  final watch = Stopwatch()..start();
  for (var i = 0; i < 30; i++) {
    render();
    sleep(const Duration(milliseconds: 1));
  }
  return watch.elapsedMicroseconds * 1000;
}

Future<int> waiterJob() async {
  final watch = Stopwatch()..start();
  for (var i = 0; i < naps; i++) {
    await Future<void>.delayed(nap);
  }
  return watch.elapsedMicroseconds * 1000;
}

/// One label in each of the VM's two kinds of string.
Map<String, int> taggedJob() {
  final jobs = {UserTag('décode'): decode, UserTag('render → 🖼'): render};
  final cpuNs = <String, int>{};
  for (var i = 0; i < 20; i++) {
    jobs.forEach((tag, job) {
      tag.makeCurrent();
      cpuNs[tag.label] = (cpuNs[tag.label] ?? 0) + job();
    });
  }
  UserTag.defaultTag.makeCurrent();
  return cpuNs;
}

Never holdJob() {
  print('holding on ${gettid()}');
  for (;;) {
    sleep(const Duration(days: 1));
  }
}

Future<Job> slices() async {
  final often = await Actor.spawn('often'), seldom = await Actor.spawn('seldom');
  final counts = {'often': 90, 'seldom': 30};
  return () async {
    for (final (actor, count) in [(often, counts['often']!), (seldom, counts['seldom']!)]) {
      for (var i = 0; i < count; i++) {
        await actor.ask(nothing);
      }
    }
    return {'slices': counts, 'id': often.id};
  };
}

Future<Job> pair(String first, Job firstJob, String second, Job secondJob) async {
  final one = await Actor.spawn(first), other = await Actor.spawn(second);
  return () async => {first: await one.ask(firstJob), second: await other.ask(secondJob)};
}

Future<Job> tags() async {
  final tagger = await Actor.spawn('tagger');
  return () => tagger.ask(taggedJob);
}

/// Isolates that have ended by the time that it returns.
Future<Job> brief() async => () async {
  const count = 12;
  for (var i = 0; i < count; i++) {
    final exits = ReceivePort();
    await Isolate.spawn(spin, 10 * ms, debugName: 'brief-$i', onExit: exits.sendPort);
    await exits.first;
  }
  return {'brief': count};
};

/// More isolates than the VM keeps Thread objects for, and one that stays on its worker.
Future<Job> crowd() async {
  final ids = [for (var i = 0; i < 25; i++) (await Actor.spawn('idler$i')).id];
  final holder = await Actor.spawn('holder');
  return () {
    unawaited(holder.ask(holdJob));
    return {'idler': ids, 'holder': holder.id, 'main': idOf(Isolate.current)};
  };
}

Never endlessJob() {
  for (;;) {
    churn();
  }
}

/// More isolates with work to do than the VM lets run at once.
Future<Job> rush() async {
  final actors = [for (var i = 0; i < 40; i++) await Actor.spawn('rusher$i')];
  return () {
    for (final actor in actors) {
      unawaited(actor.ask(endlessJob));
    }
    return [for (final actor in actors) actor.id];
  };
}

Future<void> main(List<String> args) async {
  final lines = StreamIterator(stdin.transform(utf8.decoder).transform(const LineSplitter()));
  final job = await switch (args[0]) {
    'slices' => slices(),
    'split' => pair('heavy', heavyJob, 'light', lightJob),
    'waits' => pair('sleeper', sleeperJob, 'waiter', waiterJob),
    'fitful' => pair('fitful', fitfulJob, 'idle', nothing),
    'tags' => tags(),
    'brief' => brief(),
    'crowd' => crowd(),
    'rush' => rush(),
    _ => throw ArgumentError('no such load: ${args[0]}'),
  };
  print('ready');
  await lines.moveNext();
  print(jsonEncode(await job()));
  await lines.moveNext();
  exit(0);
}
