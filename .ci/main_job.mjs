// An agent that needs one approval. It prints its card's address, and then its run's id.
import { Client } from "agent-budget-approvals-client";

const client = new Client({ onPending: (card) => console.log(card.url) });
await client.run({}, async (run) => {
  await run.action("create_build", { effect: "read", max_cost_usd: "20", waitMs: 60_000 }, async (action) => {
    await action.settle({ cost_usd: "19" });
  });
  console.log(run.id);
});
