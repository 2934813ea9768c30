"""Makes up the file that a real job would download."""

with open("parcels.csv", "w") as file:
    print("id,district", file=file)
    for number in range(1, 41):
        print(number, ("North", "East", "South", "West")[number % 4], sep=",", file=file)
