package spec

import "context"

type carrierKey struct{}

// AsCarrier returns the context in which a proxy starts its server, or sends to it.
func AsCarrier(ctx context.Context) context.Context {
	return context.WithValue(ctx, carrierKey{}, true)
}

// IsCarrier reports whether ctx is from [AsCarrier].
func IsCarrier(ctx context.Context) bool { return ctx.Value(carrierKey{}) != nil }
