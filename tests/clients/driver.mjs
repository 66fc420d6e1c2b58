// Drives the real npm clients for the Python tests: one JSON command a line in, one answer out.

import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";

/** What `useChat` wraps, with a plain object in place of React's state. */
class AiSdkClient extends AbstractChat {
  constructor({ url, token, id, messages = [] }) {
    super({
      id,
      transport: new DefaultChatTransport({
        api: url,
        headers: { Authorization: `Bearer ${token}` },
      }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      onFinish: ({ finishReason }) => this.endings.push(finishReason ?? null),
      state: {
        status: "ready",
        messages,
        pushMessage(message) {
          this.messages = [...this.messages, structuredClone(message)];
        },
        replaceMessage(index, message) {
          this.messages = this.messages.with(index, structuredClone(message));
        },
        snapshot: (value) => structuredClone(value),
      },
    });
    this.endings = [];
  }

  report() {
    const { status, messages, endings } = this;
    return { status, messages, endings, error: this.error?.message ?? null };
  }
}

class AgUiClient {
  endings = [];

  constructor({ url, token, id, messages = [] }) {
    this.agent = new HttpAgent({
      url,
      headers: { Authorization: `Bearer ${token}` },
      threadId: id,
      initialMessages: messages,
    });
  }

  send(content) {
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.run();
  }

  async run(parameters) {
    let ending = { type: "cut" };
    const subscriber = {
      onRunFinishedEvent: ({ event }) => void (ending = event.outcome),
      onRunErrorEvent: ({ event }) => void (ending = { ...event, type: "error" }),
    };
    try {
      await this.agent.runAgent(parameters, subscriber);
    } catch (error) {
      ending = { type: "thrown", message: error.message };
    }
    this.endings.push(ending);
  }

  stop() {
    this.agent.abortRun();
  }

  report() {
    return { messages: this.agent.messages, endings: this.endings };
  }
}

const kinds = { "ai-sdk": AiSdkClient, "ag-ui": AgUiClient };
const clients = [];

// A method is started and not awaited, so that a test can act while its stream is open.
for await (const line of createInterface({ input: process.stdin })) {
  const { open, client, method, args } = JSON.parse(line);
  if (open) clients.push(new kinds[open](args[0]));
  else if (method) clients[client][method](...args);
  const answer = open ? clients.length - 1 : clients[client].report();
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}
