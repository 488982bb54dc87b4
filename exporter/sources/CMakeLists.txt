klock_layer(sources klock_collection)
