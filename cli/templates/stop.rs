//! The signals that stop a service.

/// Waits for Ctrl-C, or for the SIGTERM that systemd, Docker and Kubernetes send.
pub async fn requested() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let Ok(mut terminate) = signal(SignalKind::terminate()) {
            return tokio::select! {
                _ = terminate.recv() => {}
                _ = tokio::signal::ctrl_c() => {}
            };
        }
    }
    let _ = tokio::signal::ctrl_c().await;
}
