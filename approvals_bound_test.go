package writlet_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestAnAnswerThatWaitsIsGoodOnlyForItsMode(t *testing.T) {
	s := openShop(t, shopConfig(t, "{files: {write: .}, ask: [fs.write]}"))
	ctx, files := s.as("u1@acme"), s.Files()
	failsWith(t, files.WriteFile(ctx, "file", nil, 0o600), "waits")
	failsWith(t, files.Mkdir(ctx, "folder", 0o700), "waits")
	if text := s.answerAll(); !strings.Contains(text, "0600") || !strings.Contains(text, "0700") {
		t.Errorf("it asked:\n%s", text)
	}
	failsWith(t, files.WriteFile(ctx, "file", nil, 0o755), "waits")
	failsWith(t, files.Mkdir(ctx, "folder", 0o755), "waits")
	ok(t, files.WriteFile(ctx, "file", nil, 0o600))
	ok(t, files.Mkdir(ctx, "folder", 0o700))
}

func TestAnAnswerThatWaitsIsGoodOnlyAfterTheReadThatWasShown(t *testing.T) {
	c := shopConfig(t, "{files: {read: .}, tools: {refund: any}, flow: {private: {from: {files: crm/}, then: {}}}}")
	testenv.Write(t, c.Workspace, map[string]string{"crm/readme": "", "crm/list": ""})
	s := openShop(t, c)
	after := func(name string) context.Context {
		ctx := s.as("u1@acme")
		_, err := s.Files().ReadFile(ctx, name)
		ok(t, err)
		return ctx
	}
	s.gets(pending, after("crm/readme"), "{}")
	s.answerAll()
	s.gets(pending, after("crm/list"), "{}")
	s.gets("", after("crm/readme"), "{}") // as when a command is run again
	s.replay()
}

func TestATokensFirstQuestionStoresNoneOfItsSecrets(t *testing.T) {
	const value = "plain-words-of-the-shop"
	t.Setenv("SHOP_WORDS", value)
	s := openShop(t, shopConfig(t, `{net: {allow: example.com}, secrets: {SHOP_WORDS: {hosts: [example.com]}},
  tools: {refund: {args: any, ask: true}, unused: {args: {tenant: {claim: tenant}}}}}`))
	s.gets(pending, s.as("u1@acme"), fmt.Sprintf(`{"memo":%q}`, value))
	if stored := fmt.Sprint(s.waiting()); strings.Contains(stored, value) {
		t.Errorf("it stored %s", stored)
	}
}
