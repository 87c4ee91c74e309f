package main

import (
	"context"
	"crypto"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

//go:embed policy.yaml
var policyFile []byte

// A login is a customer, who may chat, or a member of a tenant's staff, who may answer questions.
type login struct {
	account
	isStaff bool
}

// logins stands in for your own authentication: here a name is its own bearer credential.
var logins = map[string]login{
	"user-17": {account: account{"acme", "user-17"}},
	"user-18": {account: account{"acme", "user-18"}},
	"user-40": {account: account{"globex", "user-40"}},
	"staff-1": {account: account{"acme", "staff-1"}, isStaff: true},
	"staff-2": {account: account{"globex", "staff-2"}, isStaff: true},
}

type service struct {
	host  *writlet.Host
	tools []*tools.Tool
}

// openService keeps its totals, questions and log in home, so that they outlast a restart.
// signer signs tokens and approvals.
func openService(home string, signer crypto.Signer, shop *shop) (*service, error) {
	rules, err := policy.Parse("policy.yaml", policyFile)
	if err != nil {
		return nil, err
	}
	config := writlet.Config{Home: home, Signer: signer, Issuer: "https://support.example.com"}
	host, err := config.OpenWith(rules.Request())
	if err != nil {
		return nil, err
	}
	return &service{host, shop.tools(host.Guard())}, nil
}

func (s *service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /chat", route{serve: s.chat})
	mux.Handle("GET /approvals", route{serve: s.list, forStaff: true})
	mux.Handle("POST /approvals/{id}/allow", route{serve: s.answer(true), forStaff: true})
	mux.Handle("POST /approvals/{id}/deny", route{serve: s.answer(false), forStaff: true})
	return http.MaxBytesHandler(mux, 64<<10)
}

type serveFunc func(http.ResponseWriter, *http.Request, account) error

// A route serves customers or staff, and never both.
type route struct {
	serve    serveFunc
	forStaff bool
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	who, ok := logins[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	if !ok || who.isStaff != rt.forStaff {
		http.Error(w, "this is not for you", http.StatusForbidden)
		return
	}
	err := rt.serve(w, r, who.account)
	if errors.Is(err, writlet.ErrNoQuestion) {
		http.Error(w, err.Error(), http.StatusNotFound)
	} else if err != nil {
		log.Print(err)
		http.Error(w, "the service failed", http.StatusInternalServerError)
	}
}

// chat holds one conversation, under a token of its own.
func (s *service) chat(w http.ResponseWriter, r *http.Request, who account) error {
	message, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil
	}
	id := writlet.Identity{Subject: who.User, Claims: map[string]string{"tenant": who.Tenant}}
	ctx, done, err := s.host.Issue(r.Context(), id)
	if err != nil {
		return err
	}
	defer done()
	// The address comes from the login, and not from anything that the model has read.
	if err := s.host.Vouch(ctx, "person", who.User+"@example.com"); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, err = io.WriteString(w, converse(ctx, s.tools, string(message)))
	return err
}

// questionsOf returns one tenant's. The host has everyone's, and would take any answer.
func (s *service) questionsOf(ctx context.Context, tenant string) ([]writlet.Question, error) {
	all, err := s.host.Questions(ctx)
	return slices.DeleteFunc(all, func(q writlet.Question) bool { return q.Claims["tenant"] != tenant }), err
}

func (s *service) list(w http.ResponseWriter, r *http.Request, who account) error {
	questions, err := s.questionsOf(r.Context(), who.Tenant)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(append([]writlet.Question{}, questions...))
}

func (s *service) answer(allow bool) serveFunc {
	return func(_ http.ResponseWriter, r *http.Request, who account) error {
		questions, err := s.questionsOf(r.Context(), who.Tenant)
		if err != nil {
			return err
		}
		id := r.PathValue("id")
		if !slices.ContainsFunc(questions, func(q writlet.Question) bool { return q.ID == id }) {
			return writlet.ErrNoQuestion
		}
		return s.host.Answer(r.Context(), id, allow, who.User)
	}
}

// verify checks the log's signatures, and decides each call in it again. Close the host first, to seal it.
func (s *service) verify(ctx context.Context) (*audit.Result, error) {
	config := audit.Config{Key: s.host.Log().PublicKey(), Anchors: s.host.Anchors()}
	return audit.Verify(ctx, s.host.LogDir(), config)
}
