package capability_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

func letters(n int) string { return strings.Repeat("a", n) }

func withFlow(labels []string, paths ...string) error {
	var rules []capability.FlowRule
	for _, name := range labels {
		rules = append(rules, capability.FlowRule{Name: name, From: capability.Source{AnyTool: true}})
	}
	var vouchers []capability.Voucher
	for _, path := range paths {
		vouchers = append(vouchers, capability.Voucher{Kind: "kind", Tool: "t", Path: path})
	}
	_, err := capability.Scope{}.WithFlow(rules, vouchers)
	return err
}

func numbered(format string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

func TestAtEachLimitAndOnePast(t *testing.T) {
	claims := func(value string, names ...string) error {
		id := capability.Identity{Claims: map[string]string{}}
		for _, name := range names {
			id.Claims[name] = value
		}
		return id.Err()
	}
	for name, c := range map[string]struct {
		limit   int
		refusal string
		try     func(n int) error
	}{
		"claims":          {32, "32 claims", func(n int) error { return claims("v", numbered("c%d", n)...) }},
		"a claim's name":  {64, "1 to 64", func(n int) error { return claims("v", letters(n)) }},
		"a claim's value": {256, "256 bytes", func(n int) error { return claims(letters(n), "c") }},
		"a subject": {256, "256 bytes", func(n int) error {
			return capability.Identity{Subject: letters(n)}.Err()
		}},
		"a conversation": {256, "256 bytes", func(n int) error {
			return capability.Identity{Conversation: letters(n)}.Err()
		}},
		"labels":         {16, "16 labels", func(n int) error { return withFlow(numbered("l%d", n)) }},
		"a label's name": {64, "1 to 64", func(n int) error { return withFlow([]string{letters(n)}) }},
		"paths":          {32, "32 paths", func(n int) error { return withFlow(nil, numbered("$[%d]", n)...) }},
		"a path":         {256, "256 bytes", func(n int) error { return withFlow(nil, "$."+letters(n-2)) }},
		"descents": {1, "more than once", func(n int) error {
			return withFlow(nil, "$"+strings.Repeat("..a", n))
		}},
		"a vouched value": {2048, "2048 bytes", func(n int) error {
			return capability.Value{Kind: "kind", Text: letters(n)}.Err()
		}},
		"a regex": {1024, "1024 bytes", func(n int) error { return capability.Regex(letters(n)).Err() }},
		"steps": {4096, "4096 steps", func(n int) error { // the repeat takes 4,000, and the sequence and the reading 5
			return capability.Regex("(?:aaa){1000}" + strings.Repeat("b", n-4005)).Err()
		}},
		"an address": {998, "denied", func(n int) error {
			return checkX(scopeOnX(capability.Email("a.test")), letters(n-7)+"@a.test")
		}},
	} {
		if err := c.try(c.limit); err != nil {
			t.Errorf("%s, at %d: %.200v", name, c.limit, err)
		}
		if err := c.try(c.limit + 1); !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s, past %d: got %.200v, want %q", name, c.limit, err, c.refusal)
		}
	}
}

func TestAnArgumentOfTheSizeThatARefusalNamesPasses(t *testing.T) {
	scope := scopeOnX(capability.Regex(`a+|b{900}`))
	_, size, _ := strings.Cut(fmt.Sprint(checkX(scope, letters(1<<20))), "limit of ")
	var kib int
	if _, err := fmt.Sscanf(size, "%d KiB", &kib); err != nil {
		t.Fatalf("%q: %v", size, err)
	}
	if err := checkX(scope, letters(kib<<10)); err != nil {
		t.Error(err)
	}
	if checkX(scope, letters((kib+1)<<10)) == nil {
		t.Errorf("more than %d KiB passes", kib)
	}
}

func TestAHomeOfAnyLengthStaysProtected(t *testing.T) {
	for size, isShort := range map[int]bool{256: true, 257: false} {
		home := "/" + letters(size-1)
		keys := capability.Exception{Base: "/", Pattern: home + "/.ssh", Origin: capability.FromDefaults}
		paths := capability.Args{"path": capability.InPaths(must(capability.NewPathSet([]string{"/"}, keys)))}
		scope := must(capability.NewScope(map[string]capability.Args{string(capability.EffectRead): paths}))
		data := must(scope.MarshalToken())
		read := must(capability.ParseScope(data)).Effects().Read
		if strings.Contains(string(data), "in_home") != isShort ||
			read.Contains(home+"/.ssh/key", false) || !read.Contains(home+"/notes", false) {
			t.Errorf("a home of %d bytes gives %s", size, data)
		}
	}
}

func TestALinksRealHostIsFoundAtAnyDistance(t *testing.T) {
	for _, size := range []int{996, 997, 998, 5000} {
		padded := "https://a.test)" + letters(size)
		for text, want := range map[string]bool{
			padded + "@b.test": false, "https://a.test/(" + padded + "@b.test": false,
			"me@b.test " + padded: true, padded + " me@b.test": true, "https://a.test/(me@b.test," + padded: true,
		} {
			if got := linksOnlyTo("a.test", text); got != want {
				t.Errorf("%q: got %v", strings.Replace(text, letters(size), fmt.Sprintf("{%d}", size), 1), got)
			}
		}
	}
}
