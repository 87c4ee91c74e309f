package supervisor

import (
	"strings"

	"golang.org/x/sys/unix"
)

// decideRead is decide for an open to read, which may be of a file that is replaced.
func (c *call) decideRead(o operation) (*target, error) {
	other, isReplaced := c.setup.Replaced[o.name.text]
	if !isReplaced {
		t, err := c.decide(o)
		if err != nil {
			return nil, err
		}
		if other, isReplaced = c.setup.Replaced[t.At.Path]; !isReplaced {
			return t, nil
		}
		t.close()
	}
	o.name = name{unix.AT_FDCWD, other}
	return c.decide(o)
}

// supply asks the host for a file that is absent, and reports whether it has been made.
func (c *call) supply(n name) bool {
	rest, ok := strings.CutPrefix(n.text, c.setup.Supplied+"/")
	if !ok || c.setup.Supplied == "" {
		return false
	}
	c.stepAside()
	return c.cmd.question(Question{Supply: rest})
}

// askForKeys tells the host of an open that comes before a prompt. One that does not
// block is only a look for a terminal, as bash takes whenever it starts.
func (c *call) askForKeys(n name, flags int) {
	if n.text == "/dev/tty" && flags&unix.O_ACCMODE != unix.O_WRONLY && flags&unix.O_NONBLOCK == 0 {
		c.stepAside()
		c.cmd.question(Question{Keys: true})
	}
}
