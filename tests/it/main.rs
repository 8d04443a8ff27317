//! Tests that run the real binary against a scripted server. They share one test program, which
//! keeps linking short.
#![allow(clippy::unwrap_used, clippy::string_slice, reason = "a panic is how a test fails")]

mod acp;
mod agent_loop;
mod bash;
mod checking;
mod compaction;
mod customising;
mod files;
mod hardship;
mod hooks;
mod jobs;
mod keys;
mod layers;
mod library;
mod line_mode;
mod local;
mod login;
mod mcp;
mod notebooks;
mod output_schema;
mod permissions;
mod process;
mod profiles;
mod protocols;
mod real_servers;
mod refusals;
mod released;
mod rpc;
mod safety;
mod sandbox;
mod search;
mod servers;
mod sessions;
mod settings;
mod small_models;
mod support;
mod syntax;
mod toolbox;
mod trace;
mod tui;
mod undo;
mod undo_property;
mod user_tools;
mod warm_up;
mod web;
