package limit

import "context"

type supposedKey struct{}

// Supposing has the checks under ctx answer as if its conversation had a label. No real call heeds it.
func Supposing(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, supposedKey{}, label)
}

// Supposed returns the label that [Supposing] gave, or "".
func Supposed(ctx context.Context) string {
	label, _ := ctx.Value(supposedKey{}).(string)
	return label
}
