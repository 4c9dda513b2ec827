// goload runs one load, prints "running", and answers each line of standard input with "done".
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Progress, in switches or requests.
var done = new(uint64)

// A busy Go program can take 100 ms to answer a line, so its progress is read from a shared file.
func shareProgress(path string) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(err)
	defer file.Close()
	page, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_SHARED)
	check(err)
	done = (*uint64)(unsafe.Pointer(&page[0]))
}

func pong(in <-chan int, out chan<- int) {
	for ball := range in {
		out <- ball
	}
}

func ping() {
	const rallies = 64
	out, in := make(chan int), make(chan int)
	go pong(out, in)
	for {
		for i := 0; i < rallies; i++ {
			out <- i
			<-in
		}
		atomic.AddUint64(done, 2*rallies)
	}
}

func serve() net.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			io.WriteString(w, "hello\n")
			atomic.AddUint64(done, 1)
		})))
	}()
	return listener.Addr()
}

func doze(first time.Duration) {
	time.Sleep(first)
	for {
		time.Sleep(time.Second)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func idle(parked *sync.WaitGroup, never <-chan int) {
	parked.Done()
	<-never
}

func startIdlers(count int) {
	var parked sync.WaitGroup
	never := make(chan int)
	parked.Add(count)
	for i := 0; i < count; i++ {
		go idle(&parked, never)
	}
	parked.Wait()
	runtime.GC() // so that none is under way afterwards
}

func start(kind string, count int) {
	switch kind {
	case "idle":
		startIdlers(count)
		fmt.Println("running")
	case "pingpong":
		startIdlers(count)
		for i := 0; i < runtime.GOMAXPROCS(0); i++ {
			go ping()
		}
		fmt.Println("running")
	case "http":
		fmt.Printf("running http://%s/\n", serve())
	case "sleepers":
		for i := 0; i < count; i++ {
			go doze(time.Second * time.Duration(i) / time.Duration(count))
		}
		fmt.Println("running")
	default:
		log.Fatal("usage: goload pingpong [IDLERS] | idle IDLERS | http | sleepers COUNT")
	}
}

func main() {
	if path := os.Getenv("GOLOAD_PROGRESS"); path != "" {
		shareProgress(path)
	}
	flag.Parse()
	count, _ := strconv.Atoi(flag.Arg(1))
	start(flag.Arg(0), count)
	// A blocking read would keep its P from the load until sysmon took it back, up to 20 ms later.
	check(syscall.SetNonblock(syscall.Stdin, true))
	input := os.NewFile(uintptr(syscall.Stdin), "standard input")
	for lines := bufio.NewScanner(input); lines.Scan(); {
		switch lines.Text() {
		case "start trace":
			check(trace.Start(io.Discard))
		case "stop trace":
			trace.Stop()
		case "start pprof":
			check(pprof.StartCPUProfile(io.Discard))
		case "stop pprof":
			pprof.StopCPUProfile()
		default:
			log.Fatalf("unknown command %q", lines.Text())
		}
		fmt.Println("done")
	}
}
