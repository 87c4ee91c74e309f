package capability

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// A Quota caps how often a tool is called, or the total of one of its arguments.
type Quota struct {
	// Tool is named as in [Limits].
	Tool string
	// Sum names the argument to add up, which each call must give as a number that is not
	// negative, and is rounded up to a millionth. If it is empty, calls are counted.
	Sum string
	// Max is at most 10^12, with up to six decimals. It means the decimal that it prints as.
	Max float64
	// AskAbove, unless it is zero, is the total past which each call needs an approval.
	AskAbove float64
	// Per is the length of a window, of which none holds more than Max. What a call used comes
	// free after Per, or up to a twentieth later. If it is zero, nothing ever does.
	Per time.Duration
	// By names a claim, or is [Subject]. The total is then shared by all of the issuer's tokens
	// that have the same value there, and a quota with the same Tool, Sum, Per and By.
	// If it is empty, the total is that of the link and all below it.
	By string
}

const (
	// quotaDecimals is fixed, so that tokens with different maxima can share a total.
	quotaDecimals = 6
	// maxQuota keeps a total in millionths within an int64.
	maxQuota = 1e12
	// maxQuotas, on one tool, bounds the counters that a call changes.
	maxQuotas = 8
	maxWindow = 366 * 24 * time.Hour
)

// Limit asks that a quota hold.
func Limit(q Quota) Request { return Request{Limits: Limits{Quotas: []Quota{q}}} }

func (q Quota) err() error {
	for _, n := range []float64{q.Max, q.AskAbove} {
		switch {
		case !(n >= 0 && n <= maxQuota): // and so not NaN
			return errors.New("max and ask_above must be from 0 to 10^12")
		case q.Sum == "" && !decimal.NewFromFloat(n).IsInteger():
			return errors.New("a number of calls must be whole")
		case !decimal.NewFromFloat(n).Shift(quotaDecimals).IsInteger():
			return fmt.Errorf("max and ask_above have at most %d decimals", quotaDecimals)
		}
	}
	switch {
	case q.AskAbove != 0 && q.AskAbove >= q.Max:
		return errors.New("ask_above must be less than max, past which every call is refused")
	case q.Per != 0 && (q.Per < time.Second || q.Per > maxWindow || q.Per%time.Second != 0):
		return errors.New("per must be whole seconds, from 1s to 366d")
	case q.Sum == others:
		return errors.New(`"*" names no argument to add up`)
	case q.By != "":
		return checkClaimName(q.By)
	}
	return nil
}

// Millionths returns Max and AskAbove in the unit of [Quota.Amount].
func (q Quota) Millionths() (most, askAbove int64) { return millionths(q.Max), millionths(q.AskAbove) }

// millionths rounds up, so that no run of small amounts is free.
func millionths(n float64) int64 {
	return decimal.NewFromFloat(n).Shift(quotaDecimals).Ceil().IntPart()
}

// Amount returns what a call adds to the total, in millionths. The error is a [*Denial].
func (q Quota) Amount(call Call) (int64, error) {
	switch {
	case call.name != q.Tool:
		return 0, nil
	case q.Sum == "":
		return millionths(1), nil
	}
	// One whose name differs only in case might be the one that the tool reads.
	given := filter(call.args, func(v value) bool { return strings.EqualFold(v.name, q.Sum) })
	if len(given) == 1 && given[0].name == q.Sum {
		if n, ok := given[0].number(); ok && n >= 0 {
			return millionths(min(n, maxQuota+1)), nil
		}
	}
	rule := fmt.Sprintf("argument %.64q is added to a total, so it must be given once, "+
		"as a number of up to 15 digits that is not negative", q.Sum)
	return 0, &Denial{Code: CodeArgument, Name: shortName(q.Tool), Arg: q.Sum, Rule: rule}
}

// String returns q in words, such as `a total "amount" of 500 in any 24h for each tenant`.
func (q Quota) String() string {
	text := formatNumber(q.Max) + " calls"
	if q.Sum != "" {
		text = fmt.Sprintf("a total %.64q of %s", q.Sum, formatNumber(q.Max))
	}
	if q.Per != 0 {
		text += " in any " + formatWindow(q.Per)
	}
	if q.By != "" {
		text += " for each " + q.By
	}
	if q.AskAbove != 0 {
		text += ", with approval above " + formatNumber(q.AskAbove)
	}
	return text
}

// terms returns q as a policy file has it, under max_calls or under its argument.
func (q Quota) terms() string {
	m := mapping{"max: " + formatNumber(q.Max)}
	if q.Per != 0 {
		m.add("per", formatWindow(q.Per))
	}
	if q.By != "" {
		m.add("by", strconv.Quote(q.By))
	}
	if q.AskAbove != 0 {
		m.add("ask_above", formatNumber(q.AskAbove))
	}
	return m.String()
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func formatWindow(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
