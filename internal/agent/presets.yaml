# What each terminal agent needs. Paths start at the user's home; see preset in agent.go for the keys.
claude:
  read: [.claude/CLAUDE.md, .claude/agents/, .claude/commands/, .claude/hooks/, .claude/output-styles/,
    .claude/plugins/, .claude/rules/, .claude/skills/]
  history: [".claude/projects/{workspace}/"]
  settings: [.claude/settings.json, .claude.json]
  projects: {file: .claude.json, setting: projects}
  scratch: [.claude/worktrees/]
  models:
  - {key: ANTHROPIC_API_KEY, url: "https://api.anthropic.com", variable: ANTHROPIC_BASE_URL, setting: env.ANTHROPIC_BASE_URL}
  - {key: ANTHROPIC_AUTH_TOKEN, url: "https://api.anthropic.com", variable: ANTHROPIC_BASE_URL, setting: env.ANTHROPIC_BASE_URL}
  approves: {file: .claude.json, setting: customApiKeyResponses.approved, key: ANTHROPIC_API_KEY, last: 20}
  env: [ANTHROPIC_MODEL, ANTHROPIC_SMALL_FAST_MODEL]
  set: [DISABLE_AUTOUPDATER=1, IS_SANDBOX=1]
  vendor: [anthropic.com, claude.ai, claude.com, datadoghq.com, sentry.io, statsig.com]

codex:
  read: [.codex/AGENTS.md, .codex/prompts/, .codex/rules/]
  history: [.codex/sessions/]
  settings: [.codex/config.toml]
  # Its own sandbox cannot start inside another.
  args: [-c, sandbox_mode="danger-full-access"]
  models:
  - {key: OPENAI_API_KEY, url: "https://api.openai.com", variable: OPENAI_BASE_URL, setting: openai_base_url}
  - {key: CODEX_API_KEY, url: "https://api.openai.com", variable: OPENAI_BASE_URL, setting: openai_base_url}
  - {each: model_providers, setting: base_url, key_setting: env_key}
  vendor: [openai.com, chatgpt.com, github.com, githubusercontent.com, statsigapi.net]

gemini:
  read: [.gemini/GEMINI.md, .gemini/commands/, .gemini/extensions/, .gemini/policies/, .gemini/skills/]
  history: [.gemini/tmp/]
  runs: [.gemini/tmp/bin]
  settings: [.gemini/settings.json, .gemini/trustedFolders.json, .gemini/projects.json]
  models:
  - {key: GEMINI_API_KEY, url: "https://generativelanguage.googleapis.com", variable: GOOGLE_GEMINI_BASE_URL}
  env: [GEMINI_MODEL, GEMINI_CLI_TRUST_WORKSPACE]
  vendor: [googleapis.com, google.com, github.com]

opencode:
  read: [.config/opencode/AGENTS.md, .config/opencode/agent/, .config/opencode/command/, .config/opencode/plugin/,
    .config/opencode/skill/]
  history: [.local/share/opencode/]
  runs: [.local/share/opencode/bin]
  settings: [.config/opencode/opencode.json, .config/opencode/opencode.jsonc, .config/opencode/config.json]
  models:
  - {key: ANTHROPIC_API_KEY, url: "https://api.anthropic.com", setting: provider.anthropic.options.baseURL}
  - {key: OPENAI_API_KEY, url: "https://api.openai.com", setting: provider.openai.options.baseURL}
  - {key: GOOGLE_GENERATIVE_AI_API_KEY, url: "https://generativelanguage.googleapis.com", setting: provider.google.options.baseURL}
  - {key: OPENROUTER_API_KEY, url: "https://openrouter.ai", setting: provider.openrouter.options.baseURL}
  - {each: provider, setting: options.baseURL, key_setting: options.apiKey}
  set: [OPENCODE_DISABLE_AUTOUPDATE=1]
  vendor: [opencode.ai, models.dev, github.com]
