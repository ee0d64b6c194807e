// Generated from the OpenAPI document by `make types`.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        AccountView: {
            id: string;
            budget: string;
            account: {
                [key: string]: string | null;
            };
            period: string;
            starts_at: string;
            ends_at: string;
            cost: components["schemas"]["MoneyUse"];
            reserved_usd: string;
            payout: components["schemas"]["MoneyUse"];
            actions: components["schemas"]["CountUse"];
            percent_used: number;
            runs_out_at: string | null;
            card_id: string | null;
            denied: boolean;
        };
        ActionInRun: {
            action: components["schemas"]["ActionView"];
            run: components["schemas"]["RunView"];
        };
        ActionRequest: {
            name: string;
            kind?: "tool" | "model" | "poll";
            effect?: ("read" | "write" | "message") | null;
            destination?: string | null;
            method?: string | null;
            credential?: string | null;
            body_bytes?: number | null;
            environment?: string | null;
            recipients?: (string | {
                [key: string]: unknown;
            })[] | null;
            arguments?: unknown;
            shell?: components["schemas"]["ShellContext"] | null;
            links?: {
                [key: string]: string;
            } | null;
            max_cost_usd?: string | number | null;
            payout_usd?: string | number | null;
            max_tokens?: number | null;
            model?: string | null;
            usage?: components["schemas"]["Usage"] | null;
            operation?: string | null;
            idempotency_token?: string | null;
            reflection?: boolean;
            repeat?: boolean;
            repeatable?: boolean;
            justification?: string | null;
            justification_follows?: boolean;
        };
        ActionView: {
            id: string;
            run_id: string;
            name: string;
            kind: "model" | "poll" | "tool";
            effect: "message" | "read" | "write";
            destination: string | null;
            operation: string | null;
            model: string | null;
            status: "allowed" | "approved" | "denied" | "pending" | "settled";
            reason: ("action_limit" | "already_done" | "already_settled" | "blocked" | "cancelled" | "completed" | "cost_limit" | "daily_limit" | "degraded" | "denial_limit" | "denied" | "edited" | "expired" | "grant_lapsed" | "held" | "model_call_limit" | "needs_help" | "no_progress" | "over_budget" | "payout_limit" | "poll_limit" | "poll_too_soon" | "retry_limit" | "retry_too_soon" | "shared_budget" | "side_effect_limit" | "time_limit" | "token_limit" | "too_many_cards" | "tool_call_limit" | "tool_limit" | "unhandled_error" | "unknown_tool" | "unpriced_model") | null;
            would_have: ("action_limit" | "already_done" | "already_settled" | "ambiguous_retry" | "blocked" | "cancelled" | "completed" | "cost_limit" | "daily_limit" | "degraded" | "denial_limit" | "denied" | "destructive" | "edited" | "expired" | "external_message" | "grant_lapsed" | "held" | "input_changed" | "model_call_limit" | "needs_help" | "new_destination" | "new_recipient" | "no_progress" | "over_budget" | "over_shared_budget" | "overrun" | "payout_limit" | "policy_rule" | "poll_limit" | "poll_too_soon" | "production_write" | "publishes" | "repeated_side_effect" | "retry_limit" | "retry_too_soon" | "shared_budget" | "side_effect_limit" | "time_limit" | "token_limit" | "too_many_cards" | "tool_call_limit" | "tool_limit" | "unbounded_cost" | "unhandled_error" | "unknown_tool" | "unpriced_model" | "unreadable_request")[];
            card_id: string | null;
            standing_id: string | null;
            created_at: string;
            settled_at: string | null;
            outcome: ("failed" | "not_executed" | "succeeded" | "unknown") | null;
            reserved_usd: string | null;
            cost_usd: string | null;
            cost_basis: ("confirmed" | "estimated" | "unpriced") | null;
            payout_usd: string | null;
            payout_unknown: boolean;
            tokens: number | null;
            overrun: boolean;
            late: boolean;
            reference: string | null;
            remote_state: string | null;
            status_code: number | null;
            resolved_by: string | null;
        };
        Asker: {
            key: string;
            process: string | null;
            task_id: string;
            purpose: string | null;
        };
        CallsSoFar: {
            used: number;
            limit: number;
            others: {
                [key: string]: [
                    number,
                    number
                ];
            };
            recent: components["schemas"]["RecentCall"][];
        };
        CardAction: {
            name: string;
            kind: "model" | "poll" | "tool";
            effect: "message" | "read" | "write";
            destination: string | null;
            other_destinations: string[];
            recipients: string[];
            environment: string | null;
            method: string | null;
            credential: string | null;
            body_bytes: number | null;
            model: string | null;
            usage: {
                [key: string]: number | string;
            } | null;
            max_tokens: number | null;
            idempotency_token: string | null;
            reflection: boolean;
            repeat: boolean;
            repeatable: boolean;
            links: {
                [key: string]: string;
            };
            payout_usd: string | null;
            shell: {
                [key: string]: string;
            } | null;
            arguments?: unknown;
        };
        CardView: {
            action: components["schemas"]["CardAction"];
            cost_impact: components["schemas"]["CostImpact"];
            calls_so_far: components["schemas"]["CallsSoFar"];
            asker: components["schemas"]["Asker"];
            justification: string | null;
            id: string;
            status: "approved" | "cancelled" | "denied" | "expired" | "pending";
            url: string;
            run_id: string;
            sub_agent: string | null;
            action_id: string;
            trace_id: string | null;
            profile: string;
            reasons: ("ambiguous_retry" | "destructive" | "external_message" | "input_changed" | "new_destination" | "new_recipient" | "over_budget" | "over_shared_budget" | "overrun" | "policy_rule" | "production_write" | "publishes" | "repeated_side_effect" | "unbounded_cost" | "unknown_tool" | "unreadable_request")[];
            why: components["schemas"]["Why"][];
            earlier_writes: components["schemas"]["EarlierWrite"][];
            accounts: components["schemas"]["AccountView"][];
            suggested_top_ups: {
                [key: string]: {
                    [key: string]: string;
                };
            };
            new_recipients: string[];
            new_tool: string | null;
            can_remember: boolean;
            remembered_for_key: boolean;
            standing_scope: components["schemas"]["Scope"] | null;
            standing: components["schemas"]["StandingView"] | null;
            can_edit: boolean;
            edited_by: string | null;
            edit: components["schemas"]["EditView"] | null;
            replaced_by: string | null;
            was_superseded: boolean;
            created_at: string;
            expires_at: string;
            quorum: number;
            approved_by: string[];
            votes: components["schemas"]["VoteView"][];
            needs_admin: boolean;
            adds_to: "cost" | "payout";
            suggested_add_usd: string | null;
            escalated: boolean;
            ended_at: string | null;
            decided_by: string | null;
            decided_via: ("api" | "slack" | "web") | null;
            cancelled_because: string | null;
            cancelled_by: string | null;
            comment: string | null;
            added_usd: string;
            added_tokens: number;
            approval: ("claimed" | "void") | null;
            arguments_purged: boolean;
        };
        CostImpact: {
            needs_usd: string | null;
            remaining_usd: string;
            over_by_usd: string;
            committed_usd: string;
            limit_usd: string;
            total_after_usd: string | null;
            held_usd: string | null;
            on_top_usd: string;
            most_after_usd: string | null;
            unbounded: boolean;
            payout: components["schemas"]["MoneyImpact"] | null;
            needs_tokens: number | null;
            remaining_tokens: number | null;
            over_by_tokens: number;
        };
        CountUse: {
            used: number;
            held: number;
            added: number;
            limit: number | null;
            remaining: number | null;
        };
        Counts: {
            input_tokens?: number;
            output_tokens?: number;
            cache_read_tokens?: number;
            cache_write_tokens?: number;
            cache_write_1h_tokens?: number;
            cache_write_12h_tokens?: number;
            input_audio_tokens?: number;
            output_audio_tokens?: number;
            web_searches?: number;
            file_searches?: number;
            containers?: number;
            model?: string | null;
            min_output_tokens?: number | null;
        };
        Decision: {
            decision: "allow" | "deny" | "pending";
            action_id: string;
            run: components["schemas"]["RunView"];
            timeout_ms?: number | null;
            card?: components["schemas"]["CardView"] | null;
            reason?: ("action_limit" | "already_done" | "already_settled" | "blocked" | "cancelled" | "completed" | "cost_limit" | "daily_limit" | "degraded" | "denial_limit" | "denied" | "edited" | "expired" | "grant_lapsed" | "held" | "model_call_limit" | "needs_help" | "no_progress" | "over_budget" | "payout_limit" | "poll_limit" | "poll_too_soon" | "retry_limit" | "retry_too_soon" | "shared_budget" | "side_effect_limit" | "time_limit" | "token_limit" | "too_many_cards" | "tool_call_limit" | "tool_limit" | "unhandled_error" | "unknown_tool" | "unpriced_model") | null;
            message?: string | null;
            comment?: string | null;
            arguments?: Record<string, unknown> | null;
            reference?: string | null;
            retry_after_ms?: number | null;
            held_by_card?: boolean;
            in_doubt?: boolean;
            would_have?: ("action_limit" | "already_done" | "already_settled" | "ambiguous_retry" | "blocked" | "cancelled" | "completed" | "cost_limit" | "daily_limit" | "degraded" | "denial_limit" | "denied" | "destructive" | "edited" | "expired" | "external_message" | "grant_lapsed" | "held" | "input_changed" | "model_call_limit" | "needs_help" | "new_destination" | "new_recipient" | "no_progress" | "over_budget" | "over_shared_budget" | "overrun" | "payout_limit" | "policy_rule" | "poll_limit" | "poll_too_soon" | "production_write" | "publishes" | "repeated_side_effect" | "retry_limit" | "retry_too_soon" | "shared_budget" | "side_effect_limit" | "time_limit" | "token_limit" | "too_many_cards" | "tool_call_limit" | "tool_limit" | "unbounded_cost" | "unhandled_error" | "unknown_tool" | "unpriced_model" | "unreadable_request")[] | null;
            max_output_tokens?: number | null;
        };
        EarlierWrite: {
            action_id: string;
            run_id: string;
            allowed_at: string;
            operation: string | null;
            outcome: "failed" | "not_executed" | "succeeded" | "unknown";
            reference: string | null;
            resolved_by: string | null;
            in_other_task: boolean;
            task_id: string | null;
        };
        EditView: {
            arguments: Record<string, unknown>;
            before: Record<string, unknown>;
        };
        Finishing: {
            reason?: "completed" | "needs_help" | "unhandled_error" | "cancelled";
            note?: string | null;
            unless_waiting?: boolean;
        };
        Handoff: {
            run_id: string;
            task_id: string;
            purpose: string | null;
            stop_reason: ("action_limit" | "cancelled" | "completed" | "cost_limit" | "denial_limit" | "grant_lapsed" | "model_call_limit" | "needs_help" | "no_progress" | "payout_limit" | "side_effect_limit" | "time_limit" | "token_limit" | "tool_call_limit" | "unhandled_error") | null;
            elapsed_ms: number;
            limits: {
                [key: string]: number | string;
            };
            used: components["schemas"]["Used"];
            spend: components["schemas"]["Spend"];
            completed: components["schemas"]["Work"][];
            unfinished: components["schemas"]["Work"][];
            unknown: components["schemas"]["Work"][];
            failed: components["schemas"]["Work"][];
            omitted: number;
            totals: {
                [key: string]: number;
            };
            asking: components["schemas"]["Work"][];
            note: string | null;
            recommended: components["schemas"]["Recommendation"];
            safe_to_repeat?: string[];
            not_safe_to_repeat?: string[];
            text?: string;
        };
        LimitsInput: {
            max_actions?: number | null;
            max_time?: string | number | null;
            max_cost_usd?: string | number | null;
            max_model_calls?: number | null;
            max_tool_calls?: number | null;
            max_side_effects?: number | null;
            max_tokens?: number | null;
            max_payout_usd?: string | number | null;
        };
        MoneyImpact: {
            needs_usd: string | null;
            remaining_usd: string;
            over_by_usd: string;
            committed_usd: string;
            limit_usd: string;
            total_after_usd: string | null;
            held_usd: string | null;
            on_top_usd: string;
            most_after_usd: string | null;
        };
        MoneyUse: {
            used_usd: string;
            held_usd: string;
            added_usd: string;
            limit_usd: string | null;
            remaining_usd: string | null;
        };
        OpenedRun: {
            id: string;
            task_id: string;
            profile: string;
            key: string;
            purpose: string | null;
            process: string | null;
            tags: {
                [key: string]: string;
            };
            owner: string | null;
            trace_id: string | null;
            within: string | null;
            status: "granted" | "running" | "stopped";
            stop_reason: ("action_limit" | "cancelled" | "completed" | "cost_limit" | "denial_limit" | "grant_lapsed" | "model_call_limit" | "needs_help" | "no_progress" | "payout_limit" | "side_effect_limit" | "time_limit" | "token_limit" | "tool_call_limit" | "unhandled_error") | null;
            stopped_by: string | null;
            mode: "essential" | "normal" | "reduced";
            degraded: boolean;
            shadow: boolean;
            created_at: string;
            started_at: string | null;
            deadline_at: string | null;
            stopped_at: string | null;
            remaining_ms: number;
            elapsed_ms: number;
            parent_id: string | null;
            successor_id: string | null;
            needs_grant: boolean;
            declined_by: string | null;
            decline_reason: string | null;
            granted_by: string | null;
            grant_reason: string | null;
            waiting_actions: number;
            left_undone: string[];
            limits: {
                [key: string]: number | string;
            };
            used: components["schemas"]["Used"];
            spend: components["schemas"]["Spend"];
            token?: string;
        };
        Opening: {
            within?: string | null;
            profile?: string | null;
            task_id?: string | null;
            purpose?: string | null;
            process?: string | null;
            input_digest?: string | null;
            recipients?: (string | {
                [key: string]: unknown;
            })[] | null;
            tags?: {
                [key: string]: string;
            } | null;
            limits?: components["schemas"]["LimitsInput"] | null;
        };
        RecentCall: {
            name: string;
            destination: string | null;
            state: ("allowed" | "approved" | "denied" | "pending" | "settled") | ("failed" | "not_executed" | "succeeded" | "unknown") | ("already_done" | "cancelled" | "edited" | "held");
            cost_usd: string | null;
            estimated?: boolean;
            payout_usd?: string | null;
        };
        Recommendation: {
            limits: {
                [key: string]: number | string;
            };
            reasoning: string;
        };
        RunView: {
            id: string;
            task_id: string;
            profile: string;
            key: string;
            purpose: string | null;
            process: string | null;
            tags: {
                [key: string]: string;
            };
            owner: string | null;
            trace_id: string | null;
            within: string | null;
            status: "granted" | "running" | "stopped";
            stop_reason: ("action_limit" | "cancelled" | "completed" | "cost_limit" | "denial_limit" | "grant_lapsed" | "model_call_limit" | "needs_help" | "no_progress" | "payout_limit" | "side_effect_limit" | "time_limit" | "token_limit" | "tool_call_limit" | "unhandled_error") | null;
            stopped_by: string | null;
            mode: "essential" | "normal" | "reduced";
            degraded: boolean;
            shadow: boolean;
            created_at: string;
            started_at: string | null;
            deadline_at: string | null;
            stopped_at: string | null;
            remaining_ms: number;
            elapsed_ms: number;
            parent_id: string | null;
            successor_id: string | null;
            needs_grant: boolean;
            declined_by: string | null;
            decline_reason: string | null;
            granted_by: string | null;
            grant_reason: string | null;
            waiting_actions: number;
            left_undone: string[];
            limits: {
                [key: string]: number | string;
            };
            used: components["schemas"]["Used"];
            spend: components["schemas"]["Spend"];
        };
        Scope: {
            tool: string;
            effect: "message" | "read" | "write";
            reasons: ("ambiguous_retry" | "destructive" | "external_message" | "input_changed" | "new_destination" | "new_recipient" | "over_budget" | "over_shared_budget" | "overrun" | "policy_rule" | "production_write" | "publishes" | "repeated_side_effect" | "unbounded_cost" | "unknown_tool" | "unreadable_request")[];
            rules: string[];
            programs: string[];
            destinations: string[];
            recipients: string[];
            environments: string[];
            method: string | null;
            credential: string | null;
            model: string | null;
        };
        Settlement: {
            outcome: "succeeded" | "failed" | "unknown" | "not_executed";
            cost_usd?: string | number | null;
            estimated?: boolean;
            payout_usd?: string | number | null;
            tokens?: number | null;
            model?: string | null;
            usage?: components["schemas"]["Usage"] | null;
            reference?: string | null;
            remote_state?: string | null;
            status_code?: number | null;
            retry_after?: string | number | null;
            result_digest?: string | null;
        };
        ShellContext: {
            directory?: string | null;
            home?: string | null;
        };
        Spend: {
            settled_usd: string;
            estimated_usd: string;
            reserved_usd: string;
            held_usd: string;
            extra_usd: string;
            remaining_usd: string;
            estimated: boolean;
            unpriced_actions: number;
            overruns: number;
            reserved_tokens: number;
            extra_tokens: number;
            payout_usd: string;
            reserved_payout_usd: string;
            remaining_payout_usd: string;
            unknown_payouts: number;
        };
        StandingView: {
            id: string;
            kind: string;
            value: string;
            profile: string;
            key: string | null;
            run_id: string | null;
            scope: components["schemas"]["Scope"] | null;
            given_by: string;
            given_at: string;
            card_id: string | null;
            ends_at: string | null;
            ended_because: string | null;
            max_uses: number | null;
            max_usd: string | null;
            uses: number;
            used_usd: string;
            recent_uses: components["schemas"]["Use"][];
            can_revoke: boolean;
        };
        Usage: {
            input_tokens?: number;
            output_tokens?: number;
            cache_read_tokens?: number;
            cache_write_tokens?: number;
            cache_write_1h_tokens?: number;
            cache_write_12h_tokens?: number;
            input_audio_tokens?: number;
            output_audio_tokens?: number;
            web_searches?: number;
            file_searches?: number;
            containers?: number;
            model?: string | null;
            min_output_tokens?: number | null;
            provider?: string | null;
            service_tier?: string | null;
            speed?: string | null;
            inference_geo?: string | null;
            inner_calls?: components["schemas"]["Counts"][] | null;
        };
        Use: {
            action_id: string;
            run_id: string;
            at: string;
        };
        Used: {
            actions: number;
            model_calls: number;
            tool_calls: number;
            side_effects: number;
            tokens: number;
            denials: number;
        };
        VoteView: {
            by: string;
            comment: string | null;
            add_usd: string;
            add_tokens: number;
            remember: boolean;
            standing: string | null;
        };
        Why: {
            reason: "ambiguous_retry" | "destructive" | "external_message" | "input_changed" | "new_destination" | "new_recipient" | "over_budget" | "over_shared_budget" | "overrun" | "policy_rule" | "production_write" | "publishes" | "repeated_side_effect" | "unbounded_cost" | "unknown_tool" | "unreadable_request";
            text: string;
            marked?: string | null;
        };
        Work: {
            action_id: string;
            name: string;
            operation: string | null;
            destination: string | null;
            cost_usd: string | null;
            reference?: string | null;
            remote_state?: string | null;
            payout_usd?: string | null;
            outcome?: ("failed" | "not_executed" | "succeeded" | "unknown") | null;
            repeat_check?: ("content" | "operation") | null;
            resolved_by?: string | null;
            state?: ("completed" | "failed" | "unfinished" | "unknown") | null;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
