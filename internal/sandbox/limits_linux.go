package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	samplePeriod = 20 * time.Millisecond
	// reservedPids are never given out again once a namespace has passed them.
	reservedPids = 300
	maxPids      = 1<<22 - reservedPids

	howPidMax  = "pid_max of the command's own pid namespace"
	howSampled = "sampled every 20 ms, and killed when over"
)

// kernelLimitsPids reports whether each pid namespace has its own pid_max.
// Before Linux 6.14 there is one for the machine, and it must not be touched.
var kernelLimitsPids = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 6 || major == 6 && minor >= 14)
})

// limitPids leaves n pids in the runner's namespace. Unlike RLIMIT_NPROC, that
// holds for root, and counts one command alone.
func limitPids(proc string, n int) error {
	if n == 0 {
		return nil
	}
	spareThreads(6) // the runner could not make one once the command has taken every pid
	if err := os.WriteFile(proc+"/sys/kernel/ns_last_pid", []byte(strconv.Itoa(reservedPids)), 0); err != nil {
		return err
	}
	return os.WriteFile(proc+"/sys/kernel/pid_max", []byte(strconv.Itoa(reservedPids+min(n, maxPids))), 0)
}

// spareThreads leaves the Go runtime with n idle threads.
func spareThreads(n int) {
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// sampledLimits are held by looking at the command from time to time. Resource
// limits would bound each process and not their sum, and break runtimes that
// reserve far more memory than they use.
type sampledLimits struct {
	Processes int
	Memory    int64
}

type passedLimit uint8

const (
	passedNone passedLimit = iota
	passedProcesses
	passedMemory
	passedLease
)

// watch calls kill if the command passes a limit before stop is called.
func (l sampledLimits) watch(kill func(passedLimit)) (stop func()) {
	if l == (sampledLimits{}) {
		return func() {}
	}
	quit := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		tick := time.NewTicker(samplePeriod)
		defer tick.Stop()
		passed := passedNone
		for passed == passedNone {
			select {
			case <-quit:
				return
			case <-tick.C:
				passed = l.sample()
			}
		}
		kill(passed)
	})
	return func() {
		close(quit)
		watching.Wait()
	}
}

func (l sampledLimits) sample() passedLimit {
	var threads, memory int64
	resident := map[string]int64{}
	for _, p := range offspring() {
		pid := strconv.Itoa(p.id)
		status, _ := os.ReadFile("/proc/" + pid + "/status") // a failed sample is made up for by the next
		threads += procField(status, "Threads")
		resident[pid] = (procField(status, "RssAnon") + procField(status, "RssShmem") + procField(status, "VmSwap")) << 10
		memory += resident[pid]
	}
	switch {
	case l.Processes > 0 && threads > int64(l.Processes):
		return passedProcesses
	case l.Memory > 0 && memory > l.Memory && proportional(resident) > l.Memory:
		return passedMemory
	}
	return passedNone
}

// proportional sums memory again, more slowly, counting only once the pages
// that forked processes share.
func proportional(resident map[string]int64) (sum int64) {
	for pid, size := range resident {
		if rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup"); err == nil {
			size = (procField(rollup, "Pss_Anon") + procField(rollup, "Pss_Shmem") + procField(rollup, "SwapPss")) << 10
		}
		sum += size
	}
	return sum
}

// procField returns the number on the line "name: number", or zero.
func procField(text []byte, name string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	for field := range bytes.FieldsSeq(rest) {
		n, _ := strconv.ParseInt(string(field), 10, 64)
		return n
	}
	return 0
}
