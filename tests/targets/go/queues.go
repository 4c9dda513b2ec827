package main

import (
	"math"
	"math/rand"
	"runtime"
	"runtime/metrics"
	"sort"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Busy loads that time their own slices and waits. ARG is how many seconds they run.
// Of the groups heavy, brief and rare, the last has 0.5% of the CPU.
func init() {
	const us = time.Microsecond
	usual := mix{{4, 500 * us, 1}, {60, 20 * us, 1}, {4, 4 * us, 1}}
	short := mix{{1, 70 * us, 1}, {4, 10 * us, 1}, {1, 4 * us, 7}}
	crowded := mix{{100, 200 * us, 1}}

	loads["queues-local"] = load{run: func() counts { return usual.run(spin, false) }}
	loads["queues-global"] = load{run: func() counts { return usual.run(spin, true) }}
	loads["queues-short"] = load{run: func() counts { return short.run(spin, false) }}
	loads["queues-syscalls"] = load{run: func() counts { return usual.run(readZeros(), false) }}
	loads["queues-stops"] = load{
		prepare: func() { parkCrowd(1000) },
		run:     func() counts { return usual.run(stopWorld(), false) },
	}
	loads["queues-crowd"] = load{
		prepare: func() { parkCrowd(100000) },
		run:     func() counts { return crowded.run(spin, true) },
	}
}

func readZeros() func(time.Duration) {
	zeros, err := syscall.Open("/dev/zero", syscall.O_RDONLY, 0)
	check(err)
	buffer := make([]byte, 128<<10)
	return func(duration time.Duration) {
		for start := time.Now(); time.Since(start) < duration; {
			_, err := syscall.Read(zeros, buffer)
			check(err)
		}
	}
}

// Each long slice keeps the world stopped, to print all stacks.
func stopWorld() func(time.Duration) {
	buffer := make([]byte, 1<<20)
	return func(duration time.Duration) {
		if duration > 100*time.Microsecond {
			runtime.Stack(buffer, true)
		} else {
			spin(duration)
		}
	}
}

func parkCrowd(size int) {
	var started sync.WaitGroup
	for i := 0; i < size; i++ {
		started.Add(1)
		go joinCrowd(&started)
	}
	started.Wait()
}

type mix []struct {
	goroutines int
	slice      time.Duration
	everyRound int
}

type player struct {
	game          *game
	group         int
	woken         chan time.Time // nil if it yields
	slices, waits []int64
	delayNs       int64 // that it caused, if there is one P
}

type game struct {
	mix     mix
	work    func(time.Duration)
	end     time.Time
	queued  int64
	pending sync.WaitGroup
}

func (p *player) takeTurn(queuedAt time.Time) time.Time {
	start := time.Now()
	behind := atomic.AddInt64(&p.game.queued, -1)
	p.waits = append(p.waits, int64(start.Sub(queuedAt)))
	p.game.work(p.game.mix[p.group].slice)
	stop := time.Now()
	p.slices = append(p.slices, int64(stop.Sub(start)))
	p.delayNs += behind * int64(stop.Sub(start))
	return stop
}

func (p *player) play() {
	if p.woken != nil {
		for queuedAt := range p.woken {
			p.takeTurn(queuedAt)
			p.game.pending.Done()
		}
		return
	}
	for stop := time.Now(); stop.Before(p.game.end); stop = p.takeTurn(stop) {
		atomic.AddInt64(&p.game.queued, 1)
		runtime.Gosched()
	}
	p.game.pending.Done()
}

func heavyPlayer(p *player) { p.play() }
func briefPlayer(p *player) { p.play() }
func rarePlayer(p *player)  { p.play() }

// Each round wakes the players in a new order, which puts them in the waker's local queue.
func (g *game) deal(players []*player) {
	for round := 0; time.Now().Before(g.end); round++ {
		rand.Shuffle(len(players), func(i, j int) { players[i], players[j] = players[j], players[i] })
		for _, p := range players {
			if round%g.mix[p.group].everyRound == 0 {
				g.pending.Add(1)
				atomic.AddInt64(&g.queued, 1)
				p.woken <- time.Now()
			}
		}
		g.pending.Wait()
	}
}

func (m mix) run(work func(time.Duration), yields bool) counts {
	g := &game{mix: m, work: work, end: loadEnd()}
	before := readLatencies()
	var players []*player
	for group, start := range []func(*player){heavyPlayer, briefPlayer, rarePlayer}[:len(m)] {
		for i := 0; i < m[group].goroutines; i++ {
			p := &player{game: g, group: group}
			if yields {
				g.pending.Add(1)
			} else {
				p.woken = make(chan time.Time, 1)
			}
			players = append(players, p)
			go start(p)
		}
	}
	if !yields {
		g.deal(players)
	}
	g.pending.Wait()
	result := latenciesSince(before)
	for group, name := range []string{"heavy", "brief", "rare"}[:len(m)] {
		var slices, waits []int64
		for _, p := range players {
			if p.group == group {
				slices, waits = append(slices, p.slices...), append(waits, p.waits...)
				result[name+".delay_caused_ns"] += p.delayNs
			}
		}
		result[name+".slices"] = int64(len(slices))
		result[name+".run_ns"], result[name+".slice_p99_ns"] = sumAndP99(slices)
		result[name+".queued_ns"], result[name+".queued_p99_ns"] = sumAndP99(waits)
	}
	return result
}

func sumAndP99(values []int64) (sum, p99 int64) {
	sort.Slice(values, func(i, j int) bool { return values[i] < values[j] })
	for _, value := range values {
		sum += value
	}
	return sum, values[len(values)*99/100]
}

func readLatencies() *metrics.Float64Histogram {
	samples := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(samples)
	return samples[0].Value.Float64Histogram()
}

// Go times one wait in eight. Each counts as the middle of its bucket.
func latenciesSince(before *metrics.Float64Histogram) counts {
	after := readLatencies()
	var waits []int64
	for i, count := range after.Counts {
		middle := (after.Buckets[i] + after.Buckets[i+1]) / 2
		for ; count > before.Counts[i] && !math.IsInf(middle, 0); count-- {
			waits = append(waits, int64(middle*1e9))
		}
	}
	sum, p99 := sumAndP99(waits)
	return counts{
		"sched.slices": 8 * int64(len(waits)), "sched.queued_ns": 8 * sum, "sched.queued_p99_ns": p99,
	}
}
