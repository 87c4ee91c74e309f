package mcptool

import "time"

// SetHeartbeat sets how long a call is silent before its client is told that it goes on.
func (c *Config) SetHeartbeat(d time.Duration) { c.heartbeat = d }
