package exectool

import (
	"net/netip"
	"strconv"
)

// A sandbox is built for one token and one state of the host's files. Its successor shares
// nothing with it, or a job in the old one could use the proxy and the files of the new.
const afreshNote = "the grants or the granted files have changed, so this command ran in a new sandbox: " +
	"what earlier commands left in /tmp and the private $HOME is not there, " +
	"and the servers of earlier jobs cannot be reached until they are started again"

// takeAfresh reports whether the command's result is to have [afreshNote]. A job's may never be read.
func (r *run) takeAfresh() bool {
	return r.cmd.job == nil && trialOf(r.cmd.ctx) == nil && r.task.isAfresh.Swap(false)
}

// earlierServer returns the id of a job of the task that serves a port in another sandbox, or "".
func (r *run) earlierServer(port string) string {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return ""
	}
	for _, job := range r.cmd.runner.runningJobs(r.cmd.ctx) {
		space := job.run.sandbox.sharedSpace()
		if space == r.sandbox.sharedSpace() || job.run.sandbox.grantsHost("localhost:"+port) {
			continue
		}
		for _, ip := range loopbacks {
			if conn, err := space.Dial(netip.AddrPortFrom(ip, uint16(number))); err == nil {
				_ = conn.Close() // nothing was sent
				return job.id
			}
		}
	}
	return ""
}
