// Package money formats amounts.
package money

import "fmt"

// Format writes cents as a decimal amount.
func Format(cents int) string { return fmt.Sprintf("%d.%d", cents/100, cents%100) }
