package helper

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

const (
	samplePeriod = 20 * time.Millisecond
	// reservedPids are never given out again once a namespace has passed them.
	reservedPids = 300
	maxPids      = 1<<22 - reservedPids
)

// limitPids leaves n pids in the runner's namespace. Unlike RLIMIT_NPROC, that
// holds for root, and counts one command alone.
func limitPids(proc string, n int) error {
	if n == 0 {
		return nil
	}
	spareThreads(2*runnerProcs + 4) // the runner could not make one once the command has taken every pid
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

// watchLimits calls kill if the command passes a limit before stop is called.
func watchLimits(l wire.SampledLimits, kill func(wire.PassedLimit)) (stop func()) {
	if l == (wire.SampledLimits{}) {
		return func() {}
	}
	quit := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		tick := time.NewTicker(samplePeriod)
		defer tick.Stop()
		passed := wire.PassedNone
		for passed == wire.PassedNone {
			select {
			case <-quit:
				return
			case <-tick.C:
				passed = sample(l)
			}
		}
		kill(passed)
	})
	return func() {
		close(quit)
		watching.Wait()
	}
}

func sample(l wire.SampledLimits) wire.PassedLimit {
	var threads, memory int64
	resident := map[string]int64{}
	for _, p := range kernel.Descendants() {
		pid := strconv.Itoa(p.ID)
		status, _ := os.ReadFile("/proc/" + pid + "/status") // a failed sample is made up for by the next
		threads += kernel.ProcField(status, "Threads")
		resident[pid] = (kernel.ProcField(status, "RssAnon") + kernel.ProcField(status, "RssShmem") +
			kernel.ProcField(status, "VmSwap")) << 10
		memory += resident[pid]
	}
	switch {
	case l.Processes > 0 && threads > int64(l.Processes):
		return wire.PassedProcesses
	case l.Memory > 0 && memory > l.Memory && proportional(resident) > l.Memory:
		return wire.PassedMemory
	}
	return wire.PassedNone
}

// proportional sums memory again, more slowly, counting only once the pages
// that forked processes share.
func proportional(resident map[string]int64) (sum int64) {
	for pid, size := range resident {
		if rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup"); err == nil {
			size = (kernel.ProcField(rollup, "Pss_Anon") + kernel.ProcField(rollup, "Pss_Shmem") +
				kernel.ProcField(rollup, "SwapPss")) << 10
		}
		sum += size
	}
	return sum
}

// choosePids has the runner's namespace go on at pids that the host is unlikely to have,
// so that one in a lock file can be told from a command's. It returns zeros if it cannot.
func choosePids(hostPid int) (first, last int) {
	// These are about the namespace of whoever opens them, in any mount of /proc.
	text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	limit, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	span := limit / 16
	if err != nil || span < reservedPids {
		return 0, 0
	}
	first = span + (hostPid+limit/2)%(limit-2*span)
	if os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(first)), 0) != nil {
		return 0, 0
	}
	return first, first + span
}
