from tensormill.episodes import make_demo_store


def settings(folder):
    store, channels = make_demo_store(folder, episodes=8)
    return {"store": store, "channels": channels}
