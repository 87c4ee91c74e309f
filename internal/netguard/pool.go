package netguard

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

const (
	maxPools        = 64 // past this, a pool is closed as soon as it is idle
	maxIdlePerPool  = 16
	poolIdleTime    = time.Minute
	maxResponseHead = 1 << 20
)

// A poolKey is all that decides whether a connection may be used again. With
// the addresses in it, a request can only get one that it could have dialled;
// with the token, none that a server has come to trust as someone else's.
type poolKey struct {
	token          string
	to             Endpoint
	addrs          string
	forwarded, h2c bool
}

type pools struct {
	mu   sync.Mutex
	open map[poolKey]*pool
}

// A pool is the connections for one key.
type pool struct {
	transport *http.Transport
	closeAll  context.CancelFunc
	forget    func() // lets go of the token
	users     int
	idle      *time.Timer
}

// transport returns a transport that dials only the route of x, for as long as x lasts.
func (g *Gate) transport(x *exchange) *http.Transport {
	f := x.flow
	grant := tools.GrantFrom(f.ctx)
	addrs := slices.SortedFunc(slices.Values(x.route.addrs), netip.AddrPort.Compare)
	key := poolKey{grant.ID(), x.to, fmt.Sprint(addrs), x.forwarded, x.h2c}
	p, isNew := g.pools.take(key, func() *pool { return g.newPool(x.route, key) })
	if isNew {
		// No one reads this before the release below.
		p.forget = grant.OnEnd(func() { g.pools.drop(key, p) })
	}
	f.atEnd(func() { g.pools.release(key, p, errors.Is(f.stopped(), capability.ErrDenied)) })
	return p.transport
}

func (g *Gate) newPool(r route, key poolKey) *pool {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!key.h2c)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(key.h2c)
	poolCtx, closeAll := context.WithCancel(context.Background())
	return &pool{closeAll: closeAll, transport: &http.Transport{
		Proxy: http.ProxyURL(r.secured()),
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := g.dial(poolCtx, r.addrs)
			if err != nil {
				return nil, err
			}
			conn.forget = context.AfterFunc(poolCtx, func() { _ = conn.Conn.Close() })
			return g.secure(conn, r), nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: g.config.RootCAs},
		DisableCompression:     key.forwarded,
		Protocols:              protocols,
		TLSHandshakeTimeout:    dialTime,
		ExpectContinueTimeout:  time.Second,
		MaxIdleConnsPerHost:    maxIdlePerPool,
		IdleConnTimeout:        poolIdleTime,
		MaxResponseHeaderBytes: maxResponseHead,
	}}
}

func (ps *pools) take(key poolKey, create func() *pool) (p *pool, isNew bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p = ps.open[key]
	if p == nil {
		if ps.open == nil {
			ps.open = map[poolKey]*pool{}
		}
		p = create()
		isNew = true
		ps.open[key] = p
	}
	if p.idle != nil {
		p.idle.Stop()
	}
	p.users++
	return p, isNew
}

func (ps *pools) release(key poolKey, p *pool, discard bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.users--
	if discard || len(ps.open) > maxPools {
		ps.closeIfIdle(key, p)
	} else if p.users == 0 {
		p.idle = time.AfterFunc(poolIdleTime, func() { ps.drop(key, p) })
	}
}

func (ps *pools) drop(key poolKey, p *pool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.closeIfIdle(key, p)
}

func (ps *pools) closeIdle() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key, p := range ps.open {
		ps.closeIfIdle(key, p)
	}
}

func (ps *pools) closeIfIdle(key poolKey, p *pool) {
	if p.users > 0 || ps.open[key] != p {
		return
	}
	delete(ps.open, key)
	if p.idle != nil {
		p.idle.Stop()
	}
	p.forget()
	p.closeAll()
}
